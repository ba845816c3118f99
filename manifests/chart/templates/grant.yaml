{{- /*
The permissions of the sidecars in injection.namespaces. A Job binds the role, because Helm can neither upgrade to
nor roll back to a revision that has an object in a deleted namespace. The bindings go when the role does.
*/}}
{{- define "podnamed.grant" -}}
serviceAccountName: {{ include "podnamed.name" . }}-grant
containers:
  - name: grant
    args: {{ concat (list "grant" "--role" (print (include "podnamed.name" .) "-sidecars")) .Values.injection.namespaces | toJson }}
    {{- include "podnamed.job.container" . | nindent 4 }}
{{- end }}

{{- $settings := .Values.injection.settings | default dict }}
{{- if and .Values.injection.enabled .Values.injection.namespaces (not (or (get $settings "no-watch") (get $settings "watch-from"))) }}
{{- $role := print (include "podnamed.name" .) "-sidecars" }}
{{- $grant := dict "root" . "part" "grant" "name" (print (include "podnamed.name" .) "-grant") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "podnamed.clusterMetadata" (dict "root" . "name" $role) | nindent 2 }}
rules: {{- include "podnamed.rules" . | nindent 2 }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "podnamed.metadata" $grant | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "podnamed.clusterMetadata" $grant | nindent 2 }}
rules:
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ $role }}], verbs: [get, bind]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], resourceNames: [{{ $role }}], verbs: [list, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "podnamed.clusterMetadata" $grant | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $grant.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $grant.name }}, namespace: {{ .Release.Namespace | quote }}}
---
{{ include "podnamed.job" (dict "root" . "part" "grant" "hooks" "post-install,post-upgrade,post-rollback" "retries" 2 "spec" (include "podnamed.grant" .)) }}
{{- end }}
