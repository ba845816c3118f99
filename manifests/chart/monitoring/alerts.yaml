# A plain Prometheus rule file. It expects the labels job="podnamed" and namespace, which the PodMonitor gives.
# Each rule sums over a namespace, so that a thousand sidecars with one fault raise one alert.
groups:
  - name: podnamed
    rules:
      # One broken outside domain can be all that a namespace asks for, so this wakes nobody.
      - alert: PodnamedLookupsFailing
        expr: >-
          sum by (namespace) (rate(podnamed_queries_total{rcode=~"SERVFAIL|REFUSED|none"}[5m]))
          / sum by (namespace) (rate(podnamed_queries_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of queries in {{ $labels.namespace }} get SERVFAIL, REFUSED or no reply."
      - alert: PodnamedLookupsSlow
        expr: >-
          1 - sum by (namespace) (rate(podnamed_answer_duration_seconds_bucket{le="0.5"}[5m]))
          / sum by (namespace) (rate(podnamed_answer_duration_seconds_count[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of queries in {{ $labels.namespace }} take over 500 ms."
      # Most NXDOMAIN replies are only steps along the search list, and say nothing.
      - alert: PodnamedNamesNotFound
        expr: >-
          (sum by (namespace) (rate(podnamed_queries_total{rcode="NXDOMAIN"}[5m]))
          - sum by (namespace) (rate(podnamed_search_misses_total[5m])))
          / (sum by (namespace) (rate(podnamed_queries_total[5m]))
          - sum by (namespace) (rate(podnamed_search_misses_total[5m]))) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of queries in {{ $labels.namespace }} are for names that do not exist."
      # A new series has no increase yet, and a Job may be gone before its second scrape.
      - alert: PodnamedNamesRefused
        expr: >-
          sum by (namespace) (increase(podnamed_unlisted_total[10m]) > 0
          or (podnamed_unlisted_total > 0 unless podnamed_unlisted_total offset 10m))
        labels: {severity: warning}
        annotations:
          summary: "Pods in {{ $labels.namespace }} look up names that their allow-list refuses. `podnamed top` shows which."
      - alert: PodnamedUpstreamFailing
        expr: >-
          sum by (namespace, upstream) (rate(podnamed_upstream_failures_total[5m]))
          / sum by (namespace, upstream) (rate(podnamed_upstream_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The upstream {{ $labels.upstream }} is failing queries from {{ $labels.namespace }}."
      - alert: PodnamedWatchDown
        expr: count by (namespace) (podnamed_watch_up == 0 unless podnamed_subscriptions)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The watch of the API server is down in {{ $value }} of the pods in {{ $labels.namespace }}."
          description: >-
            Among them:{{ range printf "topk(10, podnamed_watch_up{namespace=%q} == 0 unless podnamed_subscriptions)" $labels.namespace | query | sortByLabel "pod" }}
            {{ .Labels.pod }}{{ end }}
      # The relay serves every namespace, so this one covers the cluster.
      - alert: PodnamedRelayDown
        expr: count(podnamed_watch_up == 0 and podnamed_subscriptions)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The relay is out of reach, or has lost its own watch, for {{ $value }} of the pods that use it."
          description: >-
            Among them:{{ range query "topk(10, podnamed_watch_up == 0 and podnamed_subscriptions)" | sortByLabel "namespace" }}
            {{ .Labels.namespace }}/{{ .Labels.pod }}{{ end }}
      - alert: PodnamedServicesLetGo
        expr: max by (namespace) (podnamed_services_let_go) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "podnamed in {{ $labels.namespace }} has dropped {{ $value }} of its Services to stay within max-endpoints."
      - alert: PodnamedAnnotationIgnored
        expr: max by (namespace) (podnamed_ignored_annotations) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "podnamed in {{ $labels.namespace }} ignores a wrong annotation. `podnamed doctor` names it."
      - alert: PodnamedAtLimit
        expr: sum by (namespace, limit) (rate(podnamed_dropped_total{limit!="endpoints"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "podnamed in {{ $labels.namespace }} keeps reaching its limit on {{ $labels.limit }}."
      # The container does not restart with the server, so Kubernetes's own alerts do not see this.
      - alert: PodnamedRestarting
        expr: count by (namespace) (increase(podnamed_restarts_total[15m]) > 2)
        labels: {severity: warning}
        annotations:
          summary: "podnamed keeps restarting in {{ $value }} of the pods in {{ $labels.namespace }}. Its log says why."
          description: >-
            Among them:{{ range printf "topk(10, increase(podnamed_restarts_total{namespace=%q}[15m]) > 2)" $labels.namespace | query | sortByLabel "pod" }}
            {{ .Labels.pod }}{{ end }}
      - alert: PodnamedUnreachable
        expr: count by (namespace) (up{job="podnamed"} == 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Prometheus cannot scrape podnamed in {{ $value }} of the pods in {{ $labels.namespace }}."
