{{/* Which pods get the sidecar, and what it is like. Each takes $. */}}

{{- define "podnamed.webhook.name" -}}
{{ include "podnamed.name" . | trunc 55 | trimSuffix "-" }}-webhook
{{- end }}

{{- define "podnamed.injection.refuse" -}}
{{- $settings := .Values.injection.settings | default dict }}
{{- $steps := dict
  "method" "the webhook always adds the sidecar"
  "policyVersion" "the webhook always adds the sidecar"
  "namespaces" "a pod with the label podnamed/inject: \"true\" gets the sidecar in any namespace, and its Services from the relay" }}
{{- range $key, $instead := $steps }}
{{- if not (kindIs "invalid" (index $.Values.injection $key)) }}
{{- fail (printf "injection.%s is gone, since %s; take it out of your values, or upgrade with --reset-then-reuse-values --set injection.%s=null" $key $instead $key) }}
{{- end }}
{{- end }}
{{- if semverCompare "<1.29.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf "the sidecar needs Kubernetes 1.29 or later, and this is %s; under `helm template`, pass --kube-version" .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- if not (or (include "podnamed.injection.relay" .) (get $settings "no-watch") (get $settings "watch-from")) }}
{{- fail "the sidecars would have no relay to get Services from; set shared.enabled and shared.relay to true, or give injection.settings watch-from or no-watch" }}
{{- end }}
{{- if and (get $settings "no-watch") (get $settings "authoritative") }}
{{- fail "injection.settings has both no-watch and authoritative, which needs a watch; remove one" }}
{{- end }}
{{- if and (hasKey $settings "only") (get $settings "fallback-nameserver") }}
{{- fail "injection.settings has both only and fallback-nameserver, which would resolve what only refuses; remove one" }}
{{- end }}
{{- if and (get $settings "no-watch") (get $settings "watch-from") }}
{{- fail "injection.settings has both no-watch and watch-from; remove one" }}
{{- end }}
{{- end }}

{{/* The chart's relay, if that is where the sidecars get their Services. An address could pass to another Service. */}}
{{- define "podnamed.injection.relay" -}}
{{- $settings := .Values.injection.settings | default dict }}
{{- if and .Values.shared.enabled .Values.shared.relay (not (or (get $settings "no-watch") (get $settings "watch-from"))) -}}
{{ include "podnamed.name" . }}-shared.{{ .Release.Namespace }}.svc:9154
{{- end }}
{{- end }}

{{/* The ConfigMap from which that relay passes injection.settings on to running sidecars. */}}
{{- define "podnamed.injection.configMap" -}}
{{- if and .Values.injection.enabled (include "podnamed.injection.relay" .) -}}
{{ include "podnamed.name" . | trunc 54 | trimSuffix "-" }}-sidecars
{{- end }}
{{- end }}

{{/*
The webhook's entries. Each has what it needs of the namespace's label podnamed/inject, and of a pod.
No pod matches two, and only those of an "optional" one may start while the webhook is down.
Those that opt out are sent too, since only the webhook can see whether their Namespace has an allow-list.
A pod that asks in a namespace that no release has claimed is served by the release with the default label.
*/}}
{{- define "podnamed.injection.entries" -}}
{{- $value := .Values.injection.namespaceLabel }}
{{- $settings := .Values.injection.settings | default dict }}
{{- $marks := "[object.metadata.?labels[?'podnamed/inject'], object.metadata.?annotations[?'podnamed/inject']]" }}
{{- $asks := print $marks ".exists(mark, mark.hasValue())" }}
{{- $stays := print $marks ".all(mark, mark.orValue('true') == 'true')" }}
{{- $lacks := "!object.metadata.?annotations[?'podnamed/wiring'].hasValue()" }}
{{- $foreign := "object.metadata.?labels[?'app.kubernetes.io/name'].orValue('') != 'podnamed'" }}
{{- $served := dict "has-not-opted-out" $stays "has-no-sidecar" $lacks "is-not-podnameds-own" $foreign }}
{{- $asking := merge (dict "asks" $asks) $served }}
{{- $evading := dict "would-go-without" (printf "!(%s && %s && %s)" $stays $lacks $foreign) }}
{{- $restricted := printf "object.metadata.?annotations[?'podnamed/only'].hasValue() && %s" $lacks }}
{{- $own := dict "operator" "In" "values" (list $value) }}
{{- $unclaimed := dict "operator" "DoesNotExist" }}
{{- $entries := dict
  "allow-list" (dict "label" $own "pods" $evading)
  "asking" (dict "label" $own "pods" $asking)
  "labelled" (dict "label" $own "optional" true "pods" (merge (dict "does-not-ask" (print "!" $asks)) $served))
  "required" (dict "label" $own "required" true) }}
{{- if not (hasKey $settings "only") }}
{{- $_ := set $entries "allow-list" (dict "label" $own "pods" (merge (dict "has-an-allow-list" $restricted) $evading)) }}
{{- $unrestricted := merge (dict "has-no-allow-list" (printf "!(%s)" $restricted)) $evading }}
{{- $_ := set $entries "opting-out" (dict "label" $own "optional" true "pods" $unrestricted) }}
{{- end }}
{{- if eq $value "true" }}
{{- $_ := set $entries "asking" (dict "label" (dict "operator" "In" "values" (list "true" "false")) "pods" $asking) }}
{{- $_ := set $entries "asking-unlabelled" (dict "label" $unclaimed "pods" $asking) }}
{{- $_ := set $entries "required-unlabelled" (dict "label" $unclaimed "required" true) }}
{{- end }}
{{- toYaml $entries }}
{{- end }}

{{/* The flags of `podnamed webhook` that describe the sidecar, beside its settings. */}}
{{- define "podnamed.injection.flags" -}}
- {{ print "--image=" (include "podnamed.image" .) | quote }}
{{- range .Values.injection.imagePullSecrets }}
- {{ print "--image-pull-secret=" . | quote }}
{{- end }}
{{- with include "podnamed.injection.relay" . }}
- --watch-from={{ . }}
{{- end }}
{{- with include "podnamed.injection.configMap" . }}
- --live-settings={{ $.Release.Namespace }}/{{ . }}
{{- end }}
{{- range $side, $amounts := .Values.injection.resources }}
{{- range $resource, $amount := $amounts }}
- {{ printf "--%s-%s=%s" $resource (trimSuffix "s" $side) (include "podnamed.text" $amount) | quote }}
{{- end }}
{{- end }}
{{- end }}
