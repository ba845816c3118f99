# What the mesh needs with either workload. docs/mesh.md has the commands.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mesh
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mesh-podnamed
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podnamed}
subjects:
  - {kind: ServiceAccount, name: mesh}
---
apiVersion: v1
kind: Service
metadata:
  name: mesh
spec:
  clusterIP: None
  selector: {app: mesh}
  ports:
    - {name: epmd, port: 4369}
