{{- if .Values.node.enabled }}
{{- $node := dict "root" . "part" "node" "values" .Values.node }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "podnamed.metadata" $node | nindent 2 }}
spec:
  {{- with .Values.node.updateStrategy }}
  updateStrategy: {{ toJson . }}
  {{- end }}
  selector:
    matchLabels: {{- include "podnamed.selector" $node | nindent 6 }}
  template:
    metadata: {{- include "podnamed.server.metadata" $node | nindent 6 }}
    spec:
      {{- include "podnamed.server.pod" $node | nindent 6 }}
      hostNetwork: true
      # Cluster DNS is the upstream, and the search list tells the cluster's domain.
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - {{ include "podnamed.server.container" $node | nindent 10 | trim }}
          ports:
            - {name: podnamed, containerPort: {{ .Values.node.adminPort }}}
          # On the host's network no sysctl can open port 53, and only root keeps an added capability.
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
            seccompProfile: {type: RuntimeDefault}
{{- end }}
