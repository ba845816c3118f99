# A Deployment with podnamed beside each pod, fit for Pod Security "restricted". `podnamed inject` does the same
# to a workload of yours. Check the place marked EDIT, then:
#
#   kubectl apply -f manifests/role.yaml -f manifests/example.yaml
#   kubectl exec deployment/web -c podnamed -- /podnamed records
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: web-podnamed
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podnamed}
subjects:
  - {kind: ServiceAccount, name: web}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  clusterIP: None
  selector: {app: web}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      serviceAccountName: web
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "0"} # port 53 without root
      initContainers:
        - name: podnamed
          image: podnamed:0.3.0 # EDIT: where you pushed it
          restartPolicy: Always # a sidecar: it starts first and ends last
          args: [serve]
          env:
            - {name: PODNAMED_WRITE_RESOLV_CONF, value: /var/lib/podnamed/resolv.conf}
            - {name: PODNAMED_ENDPOINT_NAMES, value: pod}
            - {name: PODNAMED_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: PODNAMED_STATE_DIR, value: /var/lib/podnamed}
            - {name: PODNAMED_MAX_ENDPOINTS, value: "20000"}
            - {name: PODNAMED_SUPERVISE, value: "true"} # in place of a liveness probe
            - {name: PODNAMED_MEMORY_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
          ports:
            - {name: podnamed, containerPort: 9153}
          lifecycle:
            postStart: # the next container waits for this
              exec: {command: [/podnamed, ready, --started]}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          volumeMounts:
            - {name: podnamed, mountPath: /var/lib/podnamed}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: app # stands in for yours
          image: busybox:1.37
          command: [sh, -c, "trap exit TERM; sleep infinity & wait"]
          volumeMounts:
            - {name: podnamed, mountPath: /etc/resolv.conf, subPath: resolv.conf, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: podnamed, emptyDir: {}}
