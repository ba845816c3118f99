# Two pods behind a headless Service, without podnamed. The examples in the docs add the sidecar to them.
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
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app # stands in for yours, and has getent to look names up with
          image: debian:12-slim
          command: [bash, -c, "trap exit TERM; sleep 86400 & wait"]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
