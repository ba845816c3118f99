{{- if .Values.shared.enabled }}
{{- $shared := dict "root" . "part" "shared" }}
{{- if include "podnamed.server.follows" $shared }}
{{- fail "shared.settings has watch-from, but the shared tier is the one that watches; give it to node or injection" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podnamed.server.metadata" $shared | nindent 2 }}
spec:
  replicas: {{ .Values.shared.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- include "podnamed.server.selector" $shared | nindent 6 }}
  template:
    metadata:
      labels: {{- include "podnamed.server.labels" $shared | nindent 8 }}
    spec:
      {{- include "podnamed.server.pod" $shared | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.shared.drainSeconds 10 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "podnamed.server.selector" $shared | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "0"}
      containers:
        - {{ include "podnamed.server.container" $shared | nindent 10 | trim }}
          env:
            - {name: POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
            - {name: PODNAMED_LISTEN, value: "127.0.0.1,$(POD_IPS)"}
            - {name: PODNAMED_DRAIN, value: {{ .Values.shared.drainSeconds }}s}
            {{- if .Values.shared.relay }}
            - {name: PODNAMED_RELAY, value: "[::]:9154"}
            {{- end }}
            {{- include "podnamed.server.env" $shared | nindent 12 }}
          ports:
            - {name: dns, containerPort: 53, protocol: UDP}
            - {name: dns-tcp, containerPort: 53, protocol: TCP}
            - {name: podnamed, containerPort: 9153}
            {{- if .Values.shared.relay }}
            - {name: relay, containerPort: 9154}
            {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {{- include "podnamed.server.metadata" $shared | nindent 2 }}
spec:
  {{- with .Values.shared.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{- include "podnamed.server.selector" $shared | nindent 4 }}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
    {{- if .Values.shared.relay }}
    - {name: relay, port: 9154}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "podnamed.server.metadata" $shared | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "podnamed.server.selector" $shared | nindent 6 }}
{{- end }}
