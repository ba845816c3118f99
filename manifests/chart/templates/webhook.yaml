{{- if .Values.injection.enabled }}
{{- include "podnamed.injection.refuse" . }}
{{- $values := .Values.injection.webhook }}
{{- $name := include "podnamed.webhook.name" . }}
{{- $webhook := dict "root" . "part" "webhook" "name" $name "values" $values }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $port := $values.port }}
{{- $secret := $values.certManager | ternary (print $name "-issued") $name }}
{{- $tls := dict }}
{{- if $values.certManager }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "podnamed.metadata" $webhook | nindent 2 }}
spec:
  selfSigned: {}
---
{{- /* The API server trusts this CA, and so both the renewed certificate and the one that the pods still have. */}}
{{- $authority := merge (dict "name" (print $name "-ca")) $webhook }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "podnamed.metadata" $authority | nindent 2 }}
spec:
  isCA: true
  secretName: {{ $authority.name }}
  commonName: podnamed-webhook-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "podnamed.metadata" $authority | nindent 2 }}
spec:
  ca: {secretName: {{ $authority.name }}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "podnamed.metadata" $webhook | nindent 2 }}
spec:
  secretName: {{ $secret }}
  commonName: podnamed-webhook
  dnsNames: [{{ $host }}]
  duration: 8760h
  privateKey: {algorithm: ECDSA}
  issuerRef: {kind: Issuer, name: {{ $authority.name }}}
{{- else }}
{{- $tls = (lookup "v1" "Secret" .Release.Namespace $secret).data }}
{{- if not $tls }}
{{- $authority := genCA "podnamed-webhook-ca" 3650 }}
{{- $own := genSignedCert "podnamed-webhook" nil (list $host) 3650 $authority }}
{{- $tls = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {{- include "podnamed.metadata" $webhook | nindent 2 }}
type: kubernetes.io/tls
data: {{- toYaml $tls | nindent 2 }}
{{- end }}
{{- /* Tenants can reach the webhook, but cannot read its configuration. Helm never sees cert-manager's key. */}}
{{- $pathSecret := $values.certManager | ternary "" (get $tls "tls.key" | sha256sum | trunc 32) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "podnamed.metadata" $webhook | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "podnamed.clusterMetadata" $webhook | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [limitranges, namespaces], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "podnamed.clusterMetadata" $webhook | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podnamed.metadata" $webhook | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels: {{- include "podnamed.selector" $webhook | nindent 6 }}
  template:
    {{- /* New pods have a new certificate sooner than the kubelet would bring it to the old ones. */}}
    {{- $annotations := dict "checksum/certificate" (get $tls "tls.crt" | sha256sum) }}
    metadata: {{- include "podnamed.pod.metadata" (merge (dict "annotations" $annotations) $webhook) | nindent 6 }}
    spec:
      {{- include "podnamed.pod.spec" $webhook | nindent 6 }}
      serviceAccountName: {{ $name }}
      {{- include "podnamed.pod.spread" $webhook | nindent 6 }}
      volumes:
        - {name: tls, secret: {secretName: {{ $secret }}}}
      containers:
        - name: webhook
          {{- include "podnamed.pod.container" $webhook | nindent 10 }}
          args:
            - webhook
            - --bind=[::]:{{ $port }}
            - --tls-cert=/etc/podnamed-tls/tls.crt
            - --tls-key=/etc/podnamed-tls/tls.key
            {{- with $pathSecret }}
            - --path-secret={{ . }}
            {{- end }}
            {{- include "podnamed.injection.flags" . | nindent 12 }}
          {{- with .Values.injection.settings }}
          env: {{- include "podnamed.env" . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ $port }}}
            - {name: podnamed, containerPort: 9153}
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          volumeMounts:
            - {name: tls, mountPath: /etc/podnamed-tls, readOnly: true}
          {{- include "podnamed.pod.restricted" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "podnamed.metadata" $webhook | nindent 2 }}
spec:
  selector: {{- include "podnamed.selector" $webhook | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
{{ include "podnamed.pod.budget" $webhook }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{- /* Without this annotation AKS rewrites each namespaceSelector, and Helm then cannot upgrade. */}}
{{- $annotations := dict "admissions.enforcer/disabled" "true" }}
{{- if $values.certManager }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (print .Release.Namespace "/" $name) }}
{{- end }}
metadata: {{- include "podnamed.clusterMetadata" (merge (dict "annotations" $annotations) $webhook) | nindent 2 }}
webhooks:
  {{- range $key, $entry := include "podnamed.injection.entries" . | fromYaml }}
  - name: {{ $key }}.inject.podnamed.local
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ hasKey $entry "optional" | ternary "Ignore" "Fail" }}
    timeoutSeconds: 5
    # Containers that a later webhook adds, such as a service mesh's, keep the kubelet's resolv.conf.
    reinvocationPolicy: Never
    clientConfig:
      {{- $path := list (hasKey $entry "required" | ternary "/required" "/labelled") $pathSecret | compact | join "/" }}
      service: {name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}, path: {{ $path }}}
      {{- with get $tls "ca.crt" }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {{ merge (dict "key" "podnamed/inject") $entry.label | toJson }}
        - {key: podnamed/required, operator: {{ hasKey $entry "required" | ternary "In" "NotIn" }}, values: ["true"]}
        # A cluster must be able to start without the webhook.
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ list "kube-system" $.Release.Namespace | uniq | toJson }}}
    matchConditions:
      {{- range $name, $expression := $entry.pods }}
      - {name: {{ $name }}, expression: {{ quote $expression }}}
      {{- end }}
      - name: is-no-mirror-of-a-static-pod
        expression: "!object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()"
  {{- end }}
{{- end }}
