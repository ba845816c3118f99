{{- $nodeFollows := include "podnamed.server.follows" (dict "values" .Values.node) }}
{{- if or .Values.shared.enabled (and .Values.node.enabled (not $nodeFollows)) }}
{{- $name := include "podnamed.name" . }}
{{- $object := dict "root" . "name" $name }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "podnamed.metadata" $object | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "podnamed.clusterMetadata" $object | nindent 2 }}
rules: {{- include "podnamed.rules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "podnamed.clusterMetadata" $object | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
