{{/*
The sidecar for these settings. Takes (dict "root" $ "settings" MAP). generated/sidecar.json has it as `podnamed inject
--wiring mount` writes it with no settings, and this adds what follows from them.
*/}}
{{- define "podnamed.sidecar" -}}
{{- $all := .root.Files.Get "generated/sidecar.json" | fromJson }}
{{- $source := "apiServer" }}
{{- if get .settings "no-watch" }}{{ $source = "nothing" }}{{ else if get .settings "watch-from" }}{{ $source = "relay" }}{{ end }}
{{- $sidecar := merge (omit $all "sources") (get $all.sources $source) }}
{{- $settings := merge dict .settings }}
{{- range $key, $value := $all.defaults }}
{{- if not (hasKey $settings $key) }}{{ $_ := set $settings $key $value }}{{ end }}
{{- end }}

{{- $variables := dict }}
{{- range concat $sidecar.container.env (include "podnamed.env" (omit .settings "upstream") | fromYamlArray) }}
{{- $_ := set $variables .name . }}
{{- end }}
{{- $env := list }}
{{- range keys $variables | sortAlpha }}{{ $env = append $env (get $variables .) }}{{ end }}
{{- $_ := set $sidecar.container "env" $env }}
{{- $_ := set $sidecar.container "image" (include "podnamed.image" .root) }}

{{- $wait := sub (include "podnamed.waitSeconds" (get $settings "sync-timeout")) (include "podnamed.waitSeconds" (get $all.defaults "sync-timeout")) }}
{{- $probe := $sidecar.container.startupProbe }}
{{- $_ := set $probe "failureThreshold" (add $probe.failureThreshold $wait) }}

{{- $bytes := mul (get $settings "max-endpoints") $all.memory.bytesPerEndpoint | add $all.memory.baseBytes (include "podnamed.bytes" (get $settings "cache-size")) }}
{{- $_ := set $sidecar.container.resources.limits "memory" (printf "%dMi" (div (add $bytes 1048575) 1048576)) }}
{{- toJson $sidecar }}
{{- end }}

{{/* A size such as 2Mi. */}}
{{- define "podnamed.bytes" -}}
{{- $text := include "podnamed.text" . }}
{{- $units := dict "" 1 "k" 1000 "K" 1000 "M" 1000000 "G" 1000000000 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 }}
{{- mul (regexFind "[0-9]+" $text | atoi) (regexFind "[kKMG]i?" $text | get $units) }}
{{- end }}

{{/* How long the start-up probe allows for a sync-timeout: at most an hour. */}}
{{- define "podnamed.waitSeconds" -}}
{{- $start := toDate "2006-01-02T15:04:05Z07:00" "1970-01-01T00:00:00Z" }}
{{- $duration := eq (toString .) "never" | ternary "1h" (toString . | nospace) }}
{{- mustDateModify $duration $start | unixEpoch | min 3600 }}
{{- end }}

{{/*
CEL variables for the sidecar's CPU or memory, each a map of "requests" and "limits" with '' for none. The pod's
annotations come before injection.resources, and those before the defaults. What comes later gives way, so that no
request is above its limit. Takes (dict "root" $ "sidecar" MAP "resource" NAME).
*/}}
{{- define "podnamed.resourceVariables" -}}
{{- $name := .resource }}
{{- $given := dict }}
{{- $default := dict }}
{{- $valid := list }}
{{- range $side := list "requests" "limits" }}
{{- $_ := set $given $side (dig $side $name "" ($.root.Values.injection.resources | default dict) | include "podnamed.text") }}
{{- $_ := set $default $side (dig $side $name "" $.sidecar.container.resources) }}
{{- $bounds := index $.sidecar.bounds $name $side }}
{{- $valid = append $valid (printf "'%s': object.metadata.?annotations[?'podnamed/%s-%s'].optMap(text, text.trim()).optMap(text, isQuantity(text) && !quantity(text).isLessThan(quantity('%s')) && !quantity(text).isGreaterThan(quantity('%s')) ? text : '').orValue('')" $side $name (trimSuffix "s" $side) (first $bounds) (last $bounds)) }}
{{- end -}}
- name: {{ $name }}Annotations
  expression: {{ printf "{%s}" (join ", " $valid) | quote }}
- name: {{ $name }}
  expression: |
    [variables.{{ $name }}Annotations]
      .map(own, own.requests != '' && own.limits != '' && quantity(own.requests).isGreaterThan(quantity(own.limits)) ? {'requests': '', 'limits': ''} : own)
    {{- range list $given $default }}
      .map(own, [{{ toJson . }}].map(later, {
        'requests': own.requests != '' ? own.requests :
          own.limits != '' && later.requests != '' && quantity(later.requests).isGreaterThan(quantity(own.limits)) ? own.limits : later.requests,
        'limits': own.limits != '' ? own.limits :
          own.requests != '' && later.limits != '' && quantity(later.limits).isLessThan(quantity(own.requests)) ? own.requests : later.limits})[0])
    {{- end }}[0]
{{- end }}

{{/* The pods that `podnamed inject` refuses. A test holds the two lists equal. */}}
{{- define "podnamed.obstacles" -}}
{{- $volumes := (.Files.Get "generated/sidecar.json" | fromJson).volumeNames }}
{{- $containers := "(dyn(object.spec.?initContainers.orValue([])) + object.spec.containers)" -}}
host-network:
  if: object.spec.?hostNetwork.orValue(false)
  say: it has hostNetwork, where a sidecar would take the node's port 53; use the chart's node DaemonSet
windows:
  if: >-
    object.spec.?os.name.orValue('') == 'windows' ||
    ['kubernetes.io/os', 'beta.kubernetes.io/os'].exists(os, object.spec.?nodeSelector[os].orValue('') == 'windows') ||
    object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.orValue([dyn({})]).all(term,
    term.?matchExpressions.orValue([]).exists(rule,
    rule.key == 'kubernetes.io/os' && rule.operator == 'In' && rule.?values.orValue([]) == ['windows']))
  say: it runs on Windows, and podnamed only on Linux; point its dnsConfig at the chart's shared Deployment
taken-name:
  if: >-
    {{ $containers }}.exists(c, c.name == 'podnamed') ||
    object.spec.?volumes.orValue([]).exists(v, v.name in {{ toJson $volumes }})
  say: it has a container named podnamed, or a volume with one of the names {{ join ", " $volumes }}; rename that
dns-port:
  if: "{{ $containers }}.exists(c, c.?ports.orValue([]).exists(p, p.containerPort == 53 && p.protocol != 'SCTP'))"
  say: a container has port 53, where the sidecar must answer DNS; move it to another port
admin-port:
  if: "{{ $containers }}.exists(c, c.?ports.orValue([]).exists(p, p.containerPort == 9153 && p.protocol == 'TCP'))"
  say: a container has port 9153, the sidecar's admin port; use `podnamed inject --admin` in place of the label
sysctl:
  if: >-
    object.spec.?securityContext.?sysctls.orValue([]).exists(s,
    s.name.replace('/', '.') == 'net.ipv4.ip_unprivileged_port_start' &&
    (!s.value.trim().matches('^[0-9]{1,5}$') || int(s.value.trim()) > 53))
  say: its sysctl net.ipv4.ip_unprivileged_port_start keeps the sidecar off port 53; set it to 53 or less, or drop it
own-resolv-conf:
  if: "{{ $containers }}.exists(c, c.?volumeMounts.orValue([]).exists(m, m.mountPath == '/etc/resolv.conf'))"
  say: a container mounts its own /etc/resolv.conf, so it would never ask the sidecar; move those settings to dnsConfig
vault-first:
  if: >-
    object.metadata.?annotations[?'vault.hashicorp.com/agent-init-first'].orValue('').lowerAscii() in ['1', 't', 'true'] &&
    object.metadata.?annotations[?'vault.hashicorp.com/agent-copy-volume-mounts'].hasValue()
  say: it has Vault's agent-init-first and agent-copy-volume-mounts, so the agent would wait for a sidecar that starts after it; drop one
pod-resources:
  if: >-
    !{{ include "podnamed.injection.podAsks" . }} &&
    ['requests', 'limits'].exists(side, dyn(object.spec).?resources[?side].orValue({}).size() > 0)
  say: >-
    it has resources for the whole pod, which may leave too little for the sidecar; if they leave enough, give it the
    label podnamed/inject: "true"
own-resolver:
  if: object.spec.?dnsConfig.?nameservers.orValue([]).exists(server, isIP(server) && ip(server).isLoopback())
  say: its nameserver is inside the pod, where the sidecar needs port 53; take that resolver out of the pod and of dnsConfig
{{- end }}

{{/* Any value as a CEL literal, whose maps and lists must have one type of element. */}}
{{- define "podnamed.cel" -}}
{{- $items := list }}
{{- if kindIs "map" . }}
  {{- range $key, $value := . }}
    {{- $items = append $items (printf "%q: dyn(%s)" $key (include "podnamed.cel" $value)) }}
  {{- end }}
  {{- printf "{%s}" (join ", " $items) }}
{{- else if kindIs "slice" . }}
  {{- range . }}
    {{- $items = append $items (include "podnamed.cel" .) }}
  {{- end }}
  {{- printf "[%s]" (join ", " $items) }}
{{- else }}
  {{- toJson . }}
{{- end }}
{{- end }}

{{/* A binding, and its validating policy up to the list of validations. Takes "root", "name", "action" and "match". */}}
{{- define "podnamed.validating" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "podnamed.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ .name }}
  validationActions: [{{ .action }}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "podnamed.clusterMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints: {{- toYaml .match.constraints | nindent 4 }}
  matchConditions: {{- toYaml .match.conditions | nindent 4 }}
  validations:
{{- end }}
