{{/* What the policy and the webhook have in common. Each takes $. */}}

{{/* The version of MutatingAdmissionPolicy that the cluster has. Empty if it has none. */}}
{{- define "podnamed.injection.servedVersion" -}}
{{- $has := .Capabilities.APIVersions }}
{{- if $has.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}v1
{{- else if $has.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" }}v1beta1
{{- /* `helm template` knows no kinds, not even Pod, so there the version of Kubernetes tells. */}}
{{- else if and (not ($has.Has "v1/Pod")) (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version) }}v1
{{- end }}
{{- end }}

{{/* policy or webhook. Empty while injection is off. */}}
{{- define "podnamed.injection.method" -}}
{{- if .Values.injection.enabled }}
{{- include "podnamed.injection.refuse" . }}
{{- $method := .Values.injection.method | default "auto" }}
{{- if ne $method "auto" }}{{ $method }}
{{- else if or .Values.injection.policyVersion (include "podnamed.injection.servedVersion" .) }}policy
{{- else }}webhook
{{- end }}
{{- end }}
{{- end }}

{{- define "podnamed.injection.refuse" -}}
{{- $settings := .Values.injection.settings | default dict }}
{{- if semverCompare "<1.29.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf "the sidecar needs Kubernetes 1.29 or later, and this is %s; under `helm template`, pass --kube-version" .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- if and (eq (.Values.injection.method | toString) "policy") (.Capabilities.APIVersions.Has "v1/Pod") (not (include "podnamed.injection.servedVersion" .)) }}
{{- fail "injection.method is policy, but this cluster has no MutatingAdmissionPolicy; set it to auto or webhook" }}
{{- end }}
{{- if not (or .Values.injection.namespaces (include "podnamed.injection.takesLabel" .)) }}
{{- fail "injection.namespaces is empty, and the sidecars of a labelled namespace would have no relay to get Services from; set shared.enabled and shared.relay to true, or list the namespaces" }}
{{- end }}
{{- if and (get $settings "no-watch") (get $settings "authoritative") }}
{{- fail "injection.settings has both no-watch and authoritative, which needs a watch; remove one" }}
{{- end }}
{{- if and (get $settings "no-watch") (get $settings "watch-from") }}
{{- fail "injection.settings has both no-watch and watch-from; remove one" }}
{{- end }}
{{- end }}

{{/* The shared tier's relay, if that is where the sidecars of labelled namespaces get their Services. */}}
{{- define "podnamed.injection.relay" -}}
{{- $settings := .Values.injection.settings | default dict }}
{{- if and .Values.shared.enabled .Values.shared.relay (not (or (get $settings "no-watch") (get $settings "watch-from"))) -}}
{{ include "podnamed.name" . }}-shared.{{ .Release.Namespace }}.svc:9154
{{- end }}
{{- end }}

{{/* The values of a namespace's label that count. Empty if its sidecars would need a Role, which nobody makes there. */}}
{{- define "podnamed.injection.takesLabel" -}}
{{- $settings := .Values.injection.settings | default dict }}
{{- if or (include "podnamed.injection.relay" .) (get $settings "no-watch") (get $settings "watch-from") }}
{{- $value := dig "namespaceLabel" "true" .Values.injection | toString }}
{{- eq $value "true" | ternary (list "true" "enabled") (list $value) | toJson }}
{{- end }}
{{- end }}

{{/* CEL: whether the pod's label or annotation podnamed/inject has one of these values. */}}
{{- define "podnamed.injection.podSays" -}}
[object.metadata.?labels[?'podnamed/inject'], object.metadata.?annotations[?'podnamed/inject']].exists(mark, mark.orValue('') in {{ toJson . }})
{{- end }}

{{- define "podnamed.injection.podAsks" -}}
{{ include "podnamed.injection.podSays" (list "true" "enabled") }}
{{- end }}

{{/*
The three kinds of namespace, each with the new pods that are looked at there:
  labelled   all get the sidecar
  listed     those that ask get it
  elsewhere  those that ask are told why they do not
*/}}
{{- define "podnamed.injection.scopes" -}}
{{- $label := include "podnamed.injection.takesLabel" . | default "[]" | fromJsonArray }}
{{- $listed := .Values.injection.namespaces | default list }}
{{- $name := "kubernetes.io/metadata.name" }}
{{- $unlabelled := empty $label | ternary list (list (dict "key" "podnamed/inject" "operator" "NotIn" "values" $label)) }}
{{- $selectors := dict "elsewhere" (append $unlabelled (dict "key" $name "operator" "NotIn" "values" (append $listed "kube-system" | uniq))) }}
{{- if $listed }}
{{- $_ := set $selectors "listed" (append $unlabelled (dict "key" $name "operator" "In" "values" $listed)) }}
{{- end }}
{{- if $label }}
{{- $_ := set $selectors "labelled" (list (dict "key" "podnamed/inject" "operator" "In" "values" $label) (dict "key" $name "operator" "NotIn" "values" (list "kube-system"))) }}
{{- end }}
{{- range $scope, $selector := $selectors }}
{{ $scope }}:
  constraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector: {matchExpressions: {{ toJson $selector }}}
    objectSelector:
      matchExpressions:
        - {key: podnamed/inject, operator: NotIn, values: ["false", disabled]}
  conditions:
    - name: has-no-sidecar
      expression: "!object.metadata.?annotations[?'podnamed/wiring'].hasValue()"
    - name: has-not-opted-out
      expression: {{ print "!" (include "podnamed.injection.podSays" (list "false" "disabled")) | quote }}
    - name: is-not-podnameds-own
      expression: object.metadata.?labels[?'app.kubernetes.io/name'].orValue('') != 'podnamed'
    - name: is-no-mirror-of-a-static-pod
      expression: "!object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()"
    {{- if ne $scope "labelled" }}
    - name: asks
      expression: {{ include "podnamed.injection.podAsks" . | quote }}
    {{- end }}
{{- end }}
{{- end }}

{{/* The flags of `podnamed webhook` that describe the sidecar, beside its settings. */}}
{{- define "podnamed.injection.flags" -}}
- {{ print "--image=" (include "podnamed.image" .) | quote }}
{{- with include "podnamed.injection.relay" . }}
- --labelled-watch-from={{ . }}
{{- end }}
{{- range $side, $amounts := .Values.injection.resources }}
{{- range $resource, $amount := $amounts }}
- {{ printf "--%s-%s=%s" $resource (trimSuffix "s" $side) (include "podnamed.text" $amount) | quote }}
{{- end }}
{{- end }}
{{- end }}
