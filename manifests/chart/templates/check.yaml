{{- define "podnamed.check" -}}
# `check` reads the credentials as `serve` would, and sends nothing.
automountServiceAccountToken: true
containers:
  {{- range $part := list "shared" "node" }}
  {{- if (get $.Values $part).enabled }}
  - name: {{ $part }}
    args: [check]
    env: {{- include (printf "podnamed.%s.env" $part) $ | nindent 6 }}
    {{- include "podnamed.job.container" $ | nindent 4 }}
  {{- end }}
  {{- end }}
  {{- if .Values.injection.enabled }}
  - name: injection
    args: {{ concat (list "webhook" "--check") (include "podnamed.injection.flags" . | fromYamlArray) | toJson }}
    env: {{- include "podnamed.env" .Values.injection.settings | nindent 6 }}
    {{- include "podnamed.job.container" . | nindent 4 }}
  {{- end }}
{{- end }}

{{- $runs := or .Values.shared.enabled .Values.node.enabled .Values.injection.enabled }}
{{- if and $runs (dig "check" true (.Values.jobs | default dict)) }}
{{- /* A rollback is checked too, since a revision that was refused stays in Helm's history. */}}
{{ include "podnamed.job" (dict "root" . "part" "check" "hooks" "pre-install,pre-upgrade,pre-rollback" "spec" (include "podnamed.check" .)) }}
{{- end }}
