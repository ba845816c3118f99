# Erlang nodes named after their pods, wired by dnsConfig. Check the four places marked EDIT.
#
# To run your own release, put its image in the app container, and drop `command`, ERL_FLAGS and the app volume.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mesh
spec:
  replicas: 3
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
      dnsPolicy: None
      dnsConfig:
        nameservers: [127.0.0.1]
        searches:
          - default.svc.cluster.local # EDIT: the pod's namespace
          - svc.cluster.local
          - cluster.local
        options:
          - {name: ndots, value: "5"}
      initContainers:
        - name: podnamed
          image: podnamed:0.3.0 # EDIT: where you pushed it
          restartPolicy: Always # a sidecar: it starts first and ends last
          args: [serve]
          env:
            # EDIT: cluster DNS, the nameserver in /etc/resolv.conf of any ordinary pod
            - {name: PODNAMED_UPSTREAM, value: 10.96.0.10}
            - {name: PODNAMED_EXPECT_NAMESPACE, value: default} # EDIT: the namespace of that search list
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: PODNAMED_MESH, value: mesh} # name each node after its pod, and list it for as long as that runs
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: podnamed, emptyDir: {}}
        - {name: app, configMap: {name: mesh}}
