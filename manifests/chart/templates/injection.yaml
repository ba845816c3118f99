{{- if .Values.injection.enabled }}
{{- if not .Values.injection.namespaces }}
{{- fail "injection.namespaces is empty; list the namespaces whose pods may have the sidecar" }}
{{- end }}
{{- $settings := .Values.injection.settings | default dict }}
{{- if and (get $settings "no-watch") (get $settings "authoritative") }}
{{- fail "injection.settings has both no-watch and authoritative, which needs a watch; remove one" }}
{{- end }}
{{- if and (get $settings "no-watch") (get $settings "watch-from") }}
{{- fail "injection.settings has both no-watch and watch-from; remove one" }}
{{- end }}
{{- $name := print (include "podnamed.name" .) "-injection" }}
{{- $sidecar := include "podnamed.sidecar" . | fromYaml }}
{{- $obstacles := include "podnamed.obstacles" . | fromYaml }}
{{- $version := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" | ternary "v1" "v1beta1" }}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "podnamed.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  # Containers that a webhook adds later, such as a service mesh's, keep the kubelet's resolv.conf.
  reinvocationPolicy: Never
  {{- include "podnamed.labelled" . | nindent 2 }}
    {{- range $key, $obstacle := $obstacles }}
    - name: no-{{ $key }}
      expression: {{ printf "!(%s)" $obstacle.if | quote }}
    {{- end }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        # A JSON patch can only append to a list that is there, so each missing one is made first.
        expression: |
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          [JSONPatch{op: 'add', path: '/metadata/annotations/podnamed~1wiring', value: 'mount'}] +
          [object.metadata.?annotations[?'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes'].orValue('')].map(own,
            JSONPatch{op: 'add', path: '/metadata/annotations/cluster-autoscaler.kubernetes.io~1safe-to-evict-local-volumes',
              value: own == '' ? 'podnamed' : 'podnamed' in own.split(',') ? own : own + ',podnamed'}) +

          {{- range list "initContainers" "containers" }}
          object.spec.?{{ . }}.orValue([]).transformList(i, c, !(c.name in {{ toJson $sidecar.meshContainers }}),
            has(c.volumeMounts)
              ? JSONPatch{op: 'add', path: '/spec/{{ . }}/' + string(i) + '/volumeMounts/-', value: {{ include "podnamed.cel" $sidecar.mount }}}
              : JSONPatch{op: 'add', path: '/spec/{{ . }}/' + string(i) + '/volumeMounts', value: [{{ include "podnamed.cel" $sidecar.mount }}]}) +
          {{- end }}

          (has(object.spec.initContainers) ? [] : [JSONPatch{op: 'add', path: '/spec/initContainers', value: []}]) +
          [JSONPatch{op: 'add', path: '/spec/initContainers/0', value: {{ include "podnamed.cel" $sidecar.container }}}] +
          (object.spec.?securityContext.?runAsUser.orValue(1) != 0 ? [] : ['runAsUser', 'runAsGroup'].map(field,
            JSONPatch{op: 'add', path: '/spec/initContainers/0/securityContext/' + field, value: 65532})) +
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
            ? [] : [JSONPatch{op: 'add', path: '/spec/securityContext/sysctls/-', value: {{ toJson $sidecar.sysctl }}}])
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "podnamed.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
---
# A pod that asks for the sidecar never starts without it. This sees only those that the mutation passed by.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "podnamed.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  {{- include "podnamed.labelled" . | nindent 2 }}
  validations:
    {{- range $obstacles }}
    - expression: {{ printf "!(%s)" .if | quote }}
      message: {{ printf "this pod has the label podnamed/inject but cannot have the sidecar: %s" .say | quote }}
    {{- end }}
    - expression: "false"
      message: this pod did not get the podnamed sidecar, because the mutating policy is not in force yet or the label came after it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "podnamed.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- if not (or (get $settings "no-watch") (get $settings "watch-from")) }}
{{- range .Values.injection.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels: {{- include "podnamed.labels" $ | nindent 4 }}
rules: {{- include "podnamed.rules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels: {{- include "podnamed.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:{{ . }}"}
{{- end }}
{{- end }}
{{- end }}
