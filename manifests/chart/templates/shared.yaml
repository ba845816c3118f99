{{- if .Values.shared.enabled }}
{{- $shared := dict "root" . "part" "shared" "values" .Values.shared }}
{{- $service := .Values.shared.service }}
{{- $servesDNS := .Values.shared.clusterIP }}
{{- if not (or $servesDNS .Values.shared.relay) }}
{{- fail "the part shared would serve nothing; set shared.relay to true, or shared.clusterIP to an address for DNS" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podnamed.metadata" $shared | nindent 2 }}
spec:
  replicas: {{ .Values.shared.replicas }}
  strategy: {{ .Values.shared.strategy | default (dict "rollingUpdate" (dict "maxUnavailable" 0 "maxSurge" "25%")) | toJson }}
  selector:
    matchLabels: {{- include "podnamed.selector" $shared | nindent 6 }}
  template:
    metadata: {{- include "podnamed.server.metadata" $shared | nindent 6 }}
    spec:
      {{- include "podnamed.server.pod" $shared | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.shared.drainSeconds 10 }}
      {{- include "podnamed.pod.spread" $shared | nindent 6 }}
      securityContext:
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "0"}
      containers:
        - {{ include "podnamed.server.container" $shared | nindent 10 | trim }}
          ports:
            {{- if $servesDNS }}
            - {name: dns, containerPort: 53, protocol: UDP}
            - {name: dns-tcp, containerPort: 53, protocol: TCP}
            {{- end }}
            - {name: podnamed, containerPort: 9153}
            {{- if .Values.shared.relay }}
            - {name: relay, containerPort: 9154}
            {{- end }}
          {{- include "podnamed.pod.restricted" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "podnamed.metadata" (merge (pick $service "labels" "annotations") $shared) | nindent 2 }}
spec:
  {{- with .Values.shared.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  ipFamilyPolicy: {{ $service.ipFamilyPolicy }}
  {{- with $service.trafficDistribution }}
  trafficDistribution: {{ quote . }}
  {{- end }}
  selector: {{- include "podnamed.selector" $shared | nindent 4 }}
  ports:
    {{- if $servesDNS }}
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
    {{- end }}
    {{- if .Values.shared.relay }}
    - {name: relay, port: 9154}
    {{- end }}
---
{{ include "podnamed.pod.budget" $shared }}
{{- with .Values.shared.networkPolicy }}
{{- if .enabled }}
{{- $everyPod := list (dict "namespaceSelector" dict) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "podnamed.metadata" $shared | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "podnamed.selector" $shared | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ .from | default $everyPod | toJson }}
      ports:
        {{- if $servesDNS }}
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        {{- end }}
        {{- if $.Values.shared.relay }}
        - {port: 9154, protocol: TCP}
        {{- end }}
    - from: {{ .metricsFrom | default $everyPod | toJson }}
      ports:
        - {port: 9153, protocol: TCP}
{{- end }}
{{- end }}
{{- end }}
