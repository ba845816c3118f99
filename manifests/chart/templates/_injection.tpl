{{/* The sidecar and its volumes, as `podnamed inject --wiring mount` writes them. A test holds the two equal. */}}
{{- define "podnamed.sidecar" -}}
{{- $given := .Values.injection.settings | default dict }}
{{- $holds := not (get $given "no-watch") }}
{{- $watches := and $holds (not (get $given "watch-from")) }}
{{- $endpoints := get $given "max-endpoints" | default 20000 }}
{{- $settings := set (omit $given "upstream") "write-resolv-conf" "/var/lib/podnamed/resolv.conf" }}
{{- $settings = set $settings "annotations" "/etc/podnamed/annotations" }}
{{- if $holds }}
{{- $settings = merge $settings (dict "state-dir" "/var/lib/podnamed" "max-endpoints" $endpoints) }}
{{- end }}
container:
  name: podnamed
  image: {{ include "podnamed.image" . | quote }}
  args: [serve]
  restartPolicy: Always
  env: {{- include "podnamed.env" $settings | nindent 4 }}
    {{- if $holds }}
    {{- include "podnamed.location" . | nindent 4 }}
    {{- end }}
  ports:
    - {name: podnamed, containerPort: 9153}
  startupProbe:
    exec: {command: [/podnamed, ready]}
    periodSeconds: 1
    timeoutSeconds: 5
    failureThreshold: 60
  livenessProbe:
    exec: {command: [/podnamed, ready]}
    periodSeconds: 20
    timeoutSeconds: 5
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: {{ divf $endpoints 1024 | ceil | add 44 }}Mi}
  securityContext:
    runAsNonRoot: true
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  volumeMounts:
    - {name: podnamed, mountPath: /var/lib/podnamed}
    - {name: podnamed-annotations, mountPath: /etc/podnamed, readOnly: true}
    {{- if $watches }}
    - {name: podnamed-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
    {{- end }}
volumes:
  - {name: podnamed, emptyDir: {}}
  - name: podnamed-annotations
    downwardAPI:
      items: [{path: annotations, fieldRef: {apiVersion: v1, fieldPath: metadata.annotations}}]
  {{- if $watches }}
  - name: podnamed-token
    projected:
      sources:
        - serviceAccountToken: {path: token}
        - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
        - downwardAPI:
            items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]
  {{- end }}
mount: {name: podnamed, mountPath: /etc/resolv.conf, subPath: resolv.conf, readOnly: true}
sysctl: {name: net.ipv4.ip_unprivileged_port_start, value: "0"}
meshContainers: [istio-proxy, istio-init, istio-validation, linkerd-proxy, linkerd-init, linkerd-network-validator,
  consul-dataplane, consul-connect-inject-init, kuma-sidecar, kuma-init]
{{- end }}

{{/* The pods that `podnamed inject` refuses. The mutating policy passes them by, and the validating one says why. */}}
{{- define "podnamed.obstacles" -}}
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
    object.spec.?volumes.orValue([]).exists(v, v.name in ['podnamed', 'podnamed-token', 'podnamed-annotations'])
  say: it has a container named podnamed, or a volume named podnamed, podnamed-token or podnamed-annotations; rename that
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
own-resolver:
  if: object.spec.?dnsConfig.?nameservers.orValue([]).exists(server, isIP(server) && ip(server).isLoopback())
  say: its nameserver is inside the pod, where the sidecar needs port 53; take that resolver out of the pod and of dnsConfig
{{- end }}

{{/* The pods that both policies look at. */}}
{{- define "podnamed.labelled" -}}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson .Values.injection.namespaces }}}
  objectSelector:
    matchLabels: {podnamed/inject: "true"}
matchConditions:
  - name: has-no-sidecar
    expression: "!object.metadata.?annotations[?'podnamed/wiring'].hasValue()"
  - name: has-not-opted-out
    expression: "!(object.metadata.?annotations[?'podnamed/inject'].orValue('') in ['false', 'disabled'])"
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
