{{- if .Values.node.enabled }}
{{- $node := dict "root" . "part" "node" }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "podnamed.server.metadata" $node | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "podnamed.server.selector" $node | nindent 6 }}
  template:
    metadata:
      labels: {{- include "podnamed.server.labels" $node | nindent 8 }}
    spec:
      {{- include "podnamed.server.pod" $node | nindent 6 }}
      hostNetwork: true
      # Cluster DNS is the upstream, and the search list tells the cluster's domain.
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - {{ include "podnamed.server.container" $node | nindent 10 | trim }}
          env:
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            {{- include "podnamed.env" (dict "listen" .Values.node.listen "admin" (print "[::]:" .Values.node.adminPort)) | trim | nindent 12 }}
            {{- include "podnamed.location" . | nindent 12 }}
            {{- include "podnamed.server.env" $node | nindent 12 }}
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
