{{/* What all the chart's own pods have in common. Each takes (dict "root" $ "part" NAME "values" <those of the part>). */}}

{{- define "podnamed.pod.metadata" -}}
{{- $labels := merge dict (.labels | default dict) (.values.podLabels | default dict) }}
{{- $annotations := merge dict (.annotations | default dict) (.values.podAnnotations | default dict) -}}
{{ include "podnamed.marks" (dict "root" .root "part" .part "labels" $labels "annotations" $annotations) }}
{{- end }}

{{- define "podnamed.pod.spec" -}}
enableServiceLinks: false
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
{{- with get $.values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "podnamed.pod.spread" -}}
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
- topologyKey: {{ . }}
  maxSkew: 1
  whenUnsatisfiable: ScheduleAnyway
  labelSelector:
    matchLabels: {{- include "podnamed.selector" $ | nindent 6 }}
{{- end }}
{{- end }}

{{- define "podnamed.pod.container" -}}
image: {{ include "podnamed.image" .root | quote }}
resources: {{ .values.resources | default dict | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* It names no user: the image's is not root, and OpenShift assigns its own. */}}
{{- define "podnamed.pod.restricted" -}}
securityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "podnamed.pod.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "podnamed.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "podnamed.selector" . | nindent 6 }}
{{- end }}

{{/* A hook. Takes (dict "root" $ "part" NAME "hooks" TEXT "spec" <the rest of the pod's spec, as YAML>). */}}
{{- define "podnamed.job" -}}
{{- $values := merge dict (.root.Values.jobs | default dict) (pick .root.Values.shared "tolerations") }}
{{- /* A service mesh's proxy would keep the Job from ending. */}}
{{- $pod := dict "root" .root "part" .part "values" $values
  "labels" (dict "sidecar.istio.io/inject" "false") "annotations" (dict "linkerd.io/inject" "disabled") }}
{{- /* A Job cannot be changed, so for `helm template | kubectl apply` other values give another name. */}}
{{- $digest := list .root.Values .root.Chart.Version .spec | toJson | sha256sum | trunc 8 }}
{{- $name := list (include "podnamed.name" .root | trunc 48 | trimSuffix "-") .part $digest | join "-" }}
{{- $hook := dict "helm.sh/hook" .hooks "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
  "helm.sh/hook-output-log-policy" "hook-failed" -}}
apiVersion: batch/v1
kind: Job
metadata: {{- include "podnamed.metadata" (dict "root" .root "part" .part "name" $name "annotations" $hook) | nindent 2 }}
spec:
  backoffLimit: {{ .retries | default 0 }}
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 3600
  template:
    metadata: {{- include "podnamed.pod.metadata" $pod | nindent 6 }}
    spec:
      restartPolicy: Never
      {{- include "podnamed.pod.spec" $pod | nindent 6 }}
      {{- .spec | nindent 6 }}
{{- end }}

{{- define "podnamed.job.container" -}}
{{ include "podnamed.pod.container" (dict "root" . "values" (.Values.jobs | default dict)) }}
{{ include "podnamed.pod.restricted" . }}
{{- end }}
