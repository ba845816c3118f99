# Code that you do not trust can go around a sidecar, so here its allow-list is in another pod.
# Replace 10.96.0.53, in both places, by a free address of your cluster's Service range.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandbox-dns
spec:
  replicas: 2
  selector:
    matchLabels: {app: sandbox-dns}
  template:
    metadata:
      labels: {app: sandbox-dns, podnamed/inject: "false"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: podnamed
          image: podnamed:0.3.0
          args: [serve, --no-watch, "--listen=[::]:1053", --drain=5s, --only=example.test]
          readinessProbe:
            httpGet: {path: /readyz, port: 9153}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata:
  name: sandbox-dns
spec:
  clusterIP: 10.96.0.53
  selector: {app: sandbox-dns}
  ports:
    - {name: dns, port: 53, targetPort: 1053, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: 1053, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandbox
spec:
  podSelector:
    matchLabels: {app: sandbox}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app: sandbox-dns}
      ports:
        - {port: 1053, protocol: UDP}
        - {port: 1053, protocol: TCP}
    # Add a rule for each address range that the code may connect to.
---
apiVersion: v1
kind: Pod
metadata:
  name: sandbox
  labels: {app: sandbox, podnamed/inject: "false"}
spec:
  dnsPolicy: None
  dnsConfig:
    nameservers: [10.96.0.53]
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: code
      image: debian:12-slim
      command: [bash, -c, "trap exit TERM; sleep infinity & wait"]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
