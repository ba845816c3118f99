{{/* What the shared and the node pods have in common. Each takes (dict "root" $ "part" "shared" or "node"). */}}

{{- define "podnamed.server.selector" -}}
app.kubernetes.io/name: podnamed
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{- define "podnamed.server.labels" -}}
{{ include "podnamed.labels" .root }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{- define "podnamed.server.metadata" -}}
name: {{ include "podnamed.name" .root }}-{{ .part }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- include "podnamed.server.labels" . | nindent 2 }}
{{- end }}

{{/* Empty unless the part takes its Services from a relay, and so needs no permission. */}}
{{- define "podnamed.server.follows" -}}
{{ get ((get .root.Values .part).settings | default dict) "watch-from" }}
{{- end }}

{{- define "podnamed.server.pod" -}}
{{- $values := get .root.Values .part -}}
{{- if include "podnamed.server.follows" . -}}
serviceAccountName: default
automountServiceAccountToken: false
{{- else -}}
serviceAccountName: {{ include "podnamed.name" .root }}
{{- end }}
enableServiceLinks: false
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
volumes:
  - {name: state, emptyDir: {}}
{{- end }}

{{- define "podnamed.server.container" -}}
name: podnamed
image: {{ include "podnamed.image" .root | quote }}
args: [serve]
# A pod that drains fails this probe, and only then does kube-proxy move the UDP flows that it already has.
readinessProbe:
  httpGet: {path: /readyz, port: podnamed}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 2
livenessProbe:
  httpGet: {path: /healthz, port: podnamed}
  timeoutSeconds: 5
resources: {{ (get .root.Values .part).resources | default dict | toJson }}
volumeMounts:
  - {name: state, mountPath: /var/lib/podnamed}
{{- end }}

{{- define "podnamed.server.env" -}}
{{- if not (include "podnamed.server.follows" .) -}}
- {name: PODNAMED_ALL_NAMESPACES, value: "true"}
{{ end -}}
- {name: PODNAMED_STATE_DIR, value: /var/lib/podnamed}
{{- include "podnamed.env" (get .root.Values .part).settings }}
{{- end }}
