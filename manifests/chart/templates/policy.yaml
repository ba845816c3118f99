{{- if eq (include "podnamed.injection.method" .) "policy" }}
{{- $version := .Values.injection.policyVersion | default (include "podnamed.injection.servedVersion" .) | default "v1beta1" }}
{{- $scopes := include "podnamed.injection.scopes" . | fromYaml }}
{{- $prefix := include "podnamed.name" . }}
{{- range $scope, $match := omit $scopes "elsewhere" }}
{{- $object := dict "root" $ "name" (print $prefix (eq $scope "listed" | ternary "-injection" "-labelled")) }}
{{- $settings := merge dict ($.Values.injection.settings | default dict) }}
{{- if and (eq $scope "labelled") (include "podnamed.injection.relay" $) }}
{{- $_ := set $settings "watch-from" (include "podnamed.injection.relay" $) }}
{{- end }}
{{- $sidecar := include "podnamed.sidecar" (dict "root" $ "settings" $settings) | fromJson }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata: {{- include "podnamed.clusterMetadata" $object | nindent 2 }}
spec:
  # A pod that did not ask for the sidecar always starts.
  failurePolicy: {{ eq $scope "listed" | ternary "Fail" "Ignore" }}
  # Containers that a webhook adds later, such as a service mesh's, keep the kubelet's resolv.conf.
  reinvocationPolicy: Never
  matchConstraints: {{- toYaml $match.constraints | nindent 4 }}
  matchConditions: {{- toYaml $match.conditions | nindent 4 }}
  variables:
    - name: obstacle
      expression: |
        {{- range include "podnamed.obstacles" $ | fromYaml }}
        ({{ .if }})
          ? {{ quote .say }} :
        {{- end }}
        ''
    {{- range list "cpu" "memory" }}
    {{- include "podnamed.resourceVariables" (dict "root" $ "sidecar" $sidecar "resource" .) | nindent 4 }}
    {{- end }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        # A JSON patch can only append to a list that is there, so each missing one is made first.
        expression: |
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          [JSONPatch{op: 'add', path: '/metadata/annotations/podnamed~1skipped', value: variables.obstacle}] +
          (variables.obstacle != '' ? [] :

          [JSONPatch{op: 'remove', path: '/metadata/annotations/podnamed~1skipped'},
           JSONPatch{op: 'add', path: '/metadata/annotations/podnamed~1wiring', value: 'mount'}] +
          [object.metadata.?annotations[?'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes'].orValue('')].map(own,
            JSONPatch{op: 'add', path: '/metadata/annotations/cluster-autoscaler.kubernetes.io~1safe-to-evict-local-volumes',
              value: own == '' ? '{{ $sidecar.mount.name }}' : '{{ $sidecar.mount.name }}' in own.split(',') ? own : own + ',{{ $sidecar.mount.name }}'}) +

          {{- range list "initContainers" "containers" }}
          object.spec.?{{ . }}.orValue([]).transformList(i, c, !(c.name in {{ toJson $sidecar.meshContainers }}),
            has(c.volumeMounts)
              ? JSONPatch{op: 'add', path: '/spec/{{ . }}/' + string(i) + '/volumeMounts/-', value: {{ include "podnamed.cel" $sidecar.mount }}}
              : JSONPatch{op: 'add', path: '/spec/{{ . }}/' + string(i) + '/volumeMounts', value: [{{ include "podnamed.cel" $sidecar.mount }}]}) +
          {{- end }}

          (has(object.spec.initContainers) ? [] : [JSONPatch{op: 'add', path: '/spec/initContainers', value: []}]) +
          [JSONPatch{op: 'add', path: '/spec/initContainers/0', value: {{ include "podnamed.cel" $sidecar.container }}}] +
          {{- range list "cpu" "memory" }}
          ['requests', 'limits'].filter(side, variables.{{ . }}[side] != '').map(side,
            JSONPatch{op: 'add', path: '/spec/initContainers/0/resources/' + side + '/{{ . }}', value: variables.{{ . }}[side]}) +
          {{- end }}
          (object.spec.?securityContext.?runAsUser.orValue(1) != 0 ? [] :
            [JSONPatch{op: 'add', path: '/spec/initContainers/0/securityContext', value: {{ include "podnamed.cel" $sidecar.securityContextInRootPod }}}]) +
          {{- range include "podnamed.env" (pick $settings "upstream") | fromYamlArray }}
          // A pod with nameservers of its own keeps them as its upstreams.
          (object.spec.dnsPolicy == 'None' ? [] : [JSONPatch{op: 'add', path: '/spec/initContainers/0/env/-', value: {{ toJson . }}}]) +
          {{- end }}

          (has(object.spec.volumes) ? [] : [JSONPatch{op: 'add', path: '/spec/volumes', value: []}]) +
          {{- range $sidecar.volumes }}
          [JSONPatch{op: 'add', path: '/spec/volumes/-', value: {{ include "podnamed.cel" . }}}] +
          {{- end }}

          (has(object.spec.securityContext.sysctls) ? [] : [JSONPatch{op: 'add', path: '/spec/securityContext/sysctls', value: []}]) +
          (object.spec.securityContext.?sysctls.orValue([]).exists(s, s.name.replace('/', '.') == '{{ $sidecar.sysctl.name }}')
            ? [] : [JSONPatch{op: 'add', path: '/spec/securityContext/sysctls/-', value: {{ toJson $sidecar.sysctl }}}]))
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata: {{- include "podnamed.clusterMetadata" $object | nindent 2 }}
spec:
  policyName: {{ $object.name }}
---
# It refuses only what the mutation has marked, so left alone in a cluster without that API it stops no pod.
{{ include "podnamed.validating" (merge (dict "action" "Deny" "match" $match) $object) }}
    - expression: {{ printf "!%s || !object.metadata.?annotations[?'podnamed/skipped'].hasValue()" (include "podnamed.injection.podAsks" $) | quote }}
      messageExpression: "'this pod has podnamed/inject but cannot have the sidecar: ' + object.metadata.annotations['podnamed/skipped']"
{{- end }}
---
{{- $anywhere := dict "constraints" (omit $scopes.elsewhere.constraints "namespaceSelector") "conditions" $scopes.elsewhere.conditions }}
{{ include "podnamed.validating" (dict "root" . "name" (print $prefix "-elsewhere") "action" "Warn" "match" $anywhere) }}
    - expression: object.metadata.?annotations[?'podnamed/skipped'].hasValue()
      message: >-
        this pod has podnamed/inject but gets no sidecar: its namespace has no such label and is not in the chart's
        injection.namespaces, or the MutatingAdmissionPolicy is not in force
---
{{- $amounts := list "podnamed/cpu-request" "podnamed/cpu-limit" "podnamed/memory-request" "podnamed/memory-limit" }}
{{- $concerned := printf "%s.exists(key, object.metadata.?annotations[?key].hasValue())" (append $amounts "podnamed/skipped" | toJson) }}
{{- $match := dict "constraints" (pick $scopes.elsewhere.constraints "resourceRules") "conditions" (list (dict "name" "is-concerned" "expression" $concerned)) }}
{{ include "podnamed.validating" (dict "root" . "name" (print $prefix "-warnings") "action" "Warn" "match" $match) }}
    - expression: "!('podnamed/skipped' in object.metadata.annotations)"
      messageExpression: "'this pod goes without the podnamed sidecar: ' + object.metadata.annotations['podnamed/skipped']"
    {{- range $key := $amounts }}
    {{- $words := trimPrefix "podnamed/" $key | splitList "-" }}
    - expression: >-
        object.metadata.annotations[?'{{ $key }}'].optMap(text, object.spec.?initContainers.orValue([]).all(c,
        c.name != 'podnamed' || isQuantity(text.trim()) &&
        quantity(text.trim()).compareTo(quantity(dyn(c.resources).?{{ last $words }}s.?{{ first $words }}.orValue('-1'))) == 0)).orValue(true)
      message: the annotation {{ $key }} is ignored; write an amount that the sidecar can run with, and no request above its limit
    {{- end }}
{{- end }}
