{{- /* What the relay needs to tell tenants apart, and to pass settings on. */}}
{{- $account := include "podnamed.name" . }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $account "namespace" .Release.Namespace) }}
{{- if and .Values.shared.enabled .Values.shared.relay }}
{{- $object := dict "root" . "name" (print $account "-relay") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "podnamed.clusterMetadata" $object | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "podnamed.clusterMetadata" $object | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $object.name }}}
subjects: {{ toJson $subjects }}
{{- end }}
{{- with include "podnamed.injection.configMap" . }}
{{- $object := dict "root" $ "name" . }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podnamed.metadata" $object | nindent 2 }}
{{- with $.Values.injection.settings }}
data:
  {{- range $key, $value := . }}
  {{ $key }}: {{ include "podnamed.setting" $value }}
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "podnamed.metadata" $object | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ . }}], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "podnamed.metadata" $object | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ . }}}
subjects: {{ toJson $subjects }}
{{- end }}
