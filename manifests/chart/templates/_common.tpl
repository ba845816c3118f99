{{/* The start of every object's name. The longest ending must still fit a Service's 63 characters. */}}
{{- define "podnamed.name" -}}
{{ contains "podnamed" .Release.Name | ternary .Release.Name (print .Release.Name "-podnamed") | trunc 56 | trimSuffix "-" }}
{{- end }}

{{- define "podnamed.image" -}}
{{ .Values.image | default (print "podnamed:" .Chart.AppVersion) }}
{{- end }}

{{- define "podnamed.labels" -}}
app.kubernetes.io/name: podnamed
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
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
  {{- if kindIs "slice" $value }}
  value: {{ join "," $value | quote }}
  {{- else if kindIs "string" $value }}
  value: {{ quote $value }}
  {{- else }}
  value: {{ toJson $value | quote }}{{/* `quote` alone would write a million as 1e+06. */}}
  {{- end }}
{{- end }}
{{- end }}

{{/* Where the pod runs, for same.node and same.zone. The label is there from Kubernetes 1.35, and else empty. */}}
{{- define "podnamed.location" -}}
- {name: PODNAMED_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
- {name: PODNAMED_TOPOLOGY_ZONE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}}
{{- end }}
