{{/* The start of every object's name. The longest ending must still fit a Service's 63 characters. */}}
{{- define "podnamed.name" -}}
{{ contains "podnamed" .Release.Name | ternary .Release.Name (print .Release.Name "-podnamed") | trunc 56 | trimSuffix "-" }}
{{- end }}

{{- define "podnamed.image" -}}
{{ .Values.image | default (print "podnamed:" .Chart.AppVersion) }}
{{- end }}

{{/* Takes (dict "root" $), and if the object belongs to one, its "part". */}}
{{- define "podnamed.selector" -}}
app.kubernetes.io/name: podnamed
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .part }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{/* An object's labels and annotations. Takes the same, and any more "labels" and "annotations". */}}
{{- define "podnamed.marks" -}}
{{- $own := include "podnamed.selector" . | fromYaml }}
{{- $_ := set $own "app.kubernetes.io/version" .root.Chart.AppVersion }}
{{- $_ := set $own "app.kubernetes.io/managed-by" .root.Release.Service -}}
labels: {{- merge $own (.labels | default dict) (.root.Values.commonLabels | default dict) | toYaml | nindent 2 }}
{{- with merge dict (.annotations | default dict) (.root.Values.commonAnnotations | default dict) }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The metadata of an object in the release's namespace. It is named for its part, unless it has a "name". */}}
{{- define "podnamed.metadata" -}}
name: {{ .name | default (list (include "podnamed.name" .root) .part | compact | join "-") }}
namespace: {{ .root.Release.Namespace | quote }}
{{ include "podnamed.marks" . }}
{{- end }}

{{- define "podnamed.clusterMetadata" -}}
name: {{ .name }}
{{ include "podnamed.marks" . }}
{{- end }}

{{- define "podnamed.rules" -}}
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
{{- end }}

{{/* A map of settings as a container's variables. Unlike arguments, they also reach what `kubectl exec` runs. */}}
{{- define "podnamed.env" -}}
{{- range $key, $value := . }}
- name: PODNAMED_{{ $key | upper | replace "-" "_" }}
  value: {{ include "podnamed.setting" $value }}
{{- end }}
{{- end }}

{{- define "podnamed.setting" -}}
{{ kindIs "slice" . | ternary (join "," .) (include "podnamed.text" .) | quote }}
{{- end }}

{{/* Printed plainly, a million would come out as 1e+06. */}}
{{- define "podnamed.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}
