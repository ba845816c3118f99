{{/* What the shared and the node pods have in common. Each takes the same as those of _pod.tpl. */}}

{{/* Empty unless the part takes its Services from a relay, and so needs no permission. */}}
{{- define "podnamed.server.follows" -}}
{{ get (.values.settings | default dict) "watch-from" }}
{{- end }}

{{- define "podnamed.server.metadata" -}}
{{- $evictable := dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "state" -}}
{{ include "podnamed.pod.metadata" (merge (dict "annotations" $evictable) .) }}
{{- end }}

{{- define "podnamed.server.pod" -}}
{{- if include "podnamed.server.follows" . -}}
serviceAccountName: default
automountServiceAccountToken: false
{{- else -}}
serviceAccountName: {{ include "podnamed.name" .root }}
{{- end }}
{{ include "podnamed.pod.spec" . }}
volumes:
  - {name: state, emptyDir: {}}
  {{- if include "podnamed.server.follows" . }}
  - name: token
    projected:
      sources:
        - serviceAccountToken: {path: token, audience: podnamed, expirationSeconds: 86400}
  {{- end }}
{{- end }}

{{- define "podnamed.server.container" -}}
name: podnamed
{{ include "podnamed.pod.container" . }}
args: [serve]
env:
  - {name: PODNAMED_STATE_DIR, value: /var/lib/podnamed}
  - {name: PODNAMED_SUPERVISE, value: "true"}
  - {name: PODNAMED_MEMORY_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}}
  {{- include (printf "podnamed.%s.env" .part) .root | nindent 2 }}
# A pod that drains fails this probe, and only then does kube-proxy move the UDP flows that it already has.
readinessProbe:
  httpGet: {path: /readyz, port: podnamed}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 2
livenessProbe:
  httpGet: {path: /healthz, port: podnamed}
  timeoutSeconds: 5
volumeMounts:
  - {name: state, mountPath: /var/lib/podnamed}
  {{- if include "podnamed.server.follows" . }}
  - {name: token, mountPath: /var/run/secrets/podnamed, readOnly: true}
  {{- end }}
{{- end }}

{{/* A part's settings as variables. Cluster DNS speaks no TLS, so behind such an upstream podnamed's records come first. */}}
{{- define "podnamed.server.env" -}}
{{- $settings := deepCopy (. | default dict) }}
{{- $domain := get $settings "cluster-domain" | default "cluster.local" }}
{{- if and (get $settings "upstream" | join "," | hasPrefix "tls://") (not (get $settings "route" | join "," | contains $domain)) }}
{{- $_ := set $settings "prefer" (get $settings "prefer" | default "local") }}
{{- end }}
{{- include "podnamed.env" $settings }}
{{- end }}

{{/* The variables of each part, which the check is given too. These take $. */}}
{{- define "podnamed.shared.env" -}}
- {name: POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
- {name: PODNAMED_LISTEN, value: "127.0.0.1{{ if .Values.shared.clusterIP }},$(POD_IPS){{ end }}"}
- {name: PODNAMED_DRAIN, value: {{ .Values.shared.drainSeconds }}s}
- {name: PODNAMED_ALL_NAMESPACES, value: "true"}
- {name: PODNAMED_BEHIND, value: {{ .Release.Namespace }}/{{ include "podnamed.name" . }}-shared}
{{- if .Values.shared.relay }}
- {name: PODNAMED_RELAY, value: "[::]:9154"}
{{- end }}
{{- with include "podnamed.injection.configMap" . }}
- {name: PODNAMED_LIVE_SETTINGS, value: {{ $.Release.Namespace }}/{{ . }}}
{{- end }}
{{- include "podnamed.server.env" .Values.shared.settings }}
{{- end }}

{{- define "podnamed.node.env" -}}
- {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
- {name: PODNAMED_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
- {name: PODNAMED_TOPOLOGY_ZONE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}}
{{- if include "podnamed.server.follows" (dict "values" .Values.node) }}
- {name: PODNAMED_WATCH_TOKEN, value: /var/run/secrets/podnamed/token}
{{- else }}
- {name: PODNAMED_ALL_NAMESPACES, value: "true"}
{{- end }}
{{- include "podnamed.env" (dict "listen" .Values.node.listen "admin" (print "[::]:" .Values.node.adminPort)) }}
{{- include "podnamed.server.env" .Values.node.settings }}
{{- end }}
