{{- if eq (include "podnamed.injection.method" .) "webhook" }}
{{- $values := .Values.injection.webhook | default dict }}
{{- $name := print (include "podnamed.name" . | trunc 55 | trimSuffix "-") "-webhook" }}
{{- $webhook := dict "root" . "part" "webhook" "name" $name "values" $values }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $port := $values.port | default 9443 }}
{{- $secret := $values.certManager | default false | ternary (print $name "-issued") $name }}
{{- $tls := dict }}
{{- if $values.certManager }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "podnamed.metadata" $webhook | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "podnamed.metadata" $webhook | nindent 2 }}
spec:
  secretName: {{ $secret }}
  commonName: podnamed-webhook
  dnsNames: [{{ $host }}]
  duration: 8760h
  # With the same key, the API server takes the old certificate until the kubelet has brought the new one.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}}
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
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podnamed.metadata" $webhook | nindent 2 }}
spec:
  replicas: {{ $values.replicas | default 2 }}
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
      automountServiceAccountToken: false
      topologySpreadConstraints: {{ include "podnamed.pod.spread" $webhook | fromYamlArray | toJson }}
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
            {{- include "podnamed.injection.flags" . | nindent 12 }}
          {{- with .Values.injection.settings }}
          env: {{- include "podnamed.env" . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ $port }}}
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
{{- $trust := $values.certManager | default false | ternary (dict "cert-manager.io/inject-ca-from" (print .Release.Namespace "/" $name)) dict }}
metadata: {{- include "podnamed.clusterMetadata" (merge (dict "annotations" $trust) $webhook) | nindent 2 }}
webhooks:
  {{- range $scope, $match := include "podnamed.injection.scopes" . | fromYaml }}
  - name: {{ $scope }}.inject.podnamed.local
    admissionReviewVersions: [v1]
    sideEffects: None
    # While the webhook is down, pods start without the sidecar.
    failurePolicy: Ignore
    timeoutSeconds: 5
    # Containers that a later webhook adds, such as a service mesh's, keep the kubelet's resolv.conf.
    reinvocationPolicy: Never
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}, path: /{{ $scope }}}
      {{- with get $tls "ca.crt" }}
      caBundle: {{ . }}
      {{- end }}
    rules: {{ toJson $match.constraints.resourceRules }}
    namespaceSelector: {{ toJson $match.constraints.namespaceSelector }}
    objectSelector: {{ toJson $match.constraints.objectSelector }}
    matchConditions: {{- toYaml $match.conditions | nindent 6 }}
  {{- end }}
{{- end }}
