# Erlang nodes with stable names, wired by a mounted resolv.conf, which suits any cluster and namespace as it is.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mesh
spec:
  replicas: 3
  serviceName: mesh
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: mesh}
  template:
    metadata:
      labels: {app: mesh}
    spec:
      serviceAccountName: mesh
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
            - {name: PODNAMED_PUBLISH_UNREADY, value: mesh} # list a node before it is ready, and until it has left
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
        - name: app
          image: erlang:25-slim
          command: [escript, /app/mesh.erl]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: SERVICE, value: mesh.$(POD_NAMESPACE).svc.cluster.local}
            # A Mix release reads these three itself; plain Erlang takes them as flags.
            - {name: RELEASE_DISTRIBUTION, value: name}
            - {name: RELEASE_NODE, value: app@$(POD_NAME).$(SERVICE)}
            - {name: RELEASE_COOKIE, valueFrom: {secretKeyRef: {name: mesh, key: cookie}}}
            - {name: ERL_FLAGS, value: -name $(RELEASE_NODE) -setcookie $(RELEASE_COOKIE)}
          readinessProbe: # stands in for yours
            tcpSocket: {port: 4369}
            initialDelaySeconds: 2
            periodSeconds: 2
          lifecycle:
            preStop: # time for traffic to move to the other pods
              exec: {command: [sleep, "10"]}
          volumeMounts:
            - {name: app, mountPath: /app}
            - {name: podnamed, mountPath: /etc/resolv.conf, subPath: resolv.conf, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: podnamed, emptyDir: {}}
        - {name: app, configMap: {name: mesh}}
