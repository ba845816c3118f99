# promtool test rules alerts.test.yaml
# In each test the namespace "ill" has the fault, and "well" stays just short of it.
rule_files: [alerts.yaml, alerts-shared.yaml, alerts-webhook.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'podnamed_queries_total{namespace="ill", pod="a", rcode="SERVFAIL"}', values: 0+4x30}
      - {series: 'podnamed_queries_total{namespace="ill", pod="a", rcode="REFUSED"}', values: 0+2x30}
      - {series: 'podnamed_queries_total{namespace="ill", pod="a", rcode="none"}', values: 0+4x30}
      - {series: 'podnamed_queries_total{namespace="ill", pod="b", rcode="NOERROR"}', values: 0+90x30}
      - {series: 'podnamed_queries_total{namespace="well", rcode="SERVFAIL"}', values: 0+4x30}
      - {series: 'podnamed_queries_total{namespace="well", rcode="NXDOMAIN"}', values: 0+96x30}
      - {series: 'podnamed_queries_total{namespace="idle", rcode="SERVFAIL"}', values: 7+0x30}
    alert_rule_test:
      - {alertname: PodnamedLookupsFailing, eval_time: 9m}
      - alertname: PodnamedLookupsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: ill, severity: warning}
            exp_annotations: {summary: "10% of queries in ill get SERVFAIL, REFUSED or no reply."}

  - interval: 1m
    input_series:
      - {series: 'podnamed_answer_duration_seconds_bucket{namespace="ill", le="0.5"}', values: 0+75x30}
      - {series: 'podnamed_answer_duration_seconds_bucket{namespace="ill", le="1"}', values: 0+100x30}
      - {series: 'podnamed_answer_duration_seconds_count{namespace="ill"}', values: 0+100x30}
      - {series: 'podnamed_answer_duration_seconds_bucket{namespace="well", le="0.5"}', values: 0+96x30}
      - {series: 'podnamed_answer_duration_seconds_count{namespace="well"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: PodnamedLookupsSlow, eval_time: 14m}
      - alertname: PodnamedLookupsSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: ill, severity: warning}
            exp_annotations: {summary: 25% of queries in ill take over 500 ms.}

  - interval: 1m
    input_series:
      - {series: 'podnamed_queries_total{namespace="ill", rcode="NXDOMAIN"}', values: 0+325x45}
      - {series: 'podnamed_queries_total{namespace="ill", rcode="NOERROR"}', values: 0+75x45}
      - {series: 'podnamed_search_misses_total{namespace="ill"}', values: 0+300x45}
      - {series: 'podnamed_queries_total{namespace="well", rcode="NXDOMAIN"}', values: 0+319x45}
      - {series: 'podnamed_queries_total{namespace="well", rcode="NOERROR"}', values: 0+81x45}
      - {series: 'podnamed_search_misses_total{namespace="well"}', values: 0+300x45}
    alert_rule_test:
      - {alertname: PodnamedNamesNotFound, eval_time: 29m}
      - alertname: PodnamedNamesNotFound
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: ill, severity: warning}
            exp_annotations: {summary: 25% of queries in ill are for names that do not exist.}

  - interval: 1m
    input_series:
      - {series: 'podnamed_upstream_requests_total{namespace="ill", upstream="10.0.0.2:53"}', values: 0+60x30}
      - {series: 'podnamed_upstream_failures_total{namespace="ill", upstream="10.0.0.2:53"}', values: 0+10x30}
      - {series: 'podnamed_upstream_requests_total{namespace="ill", upstream="10.96.0.10:53"}', values: 0+9000x30}
      - {series: 'podnamed_upstream_requests_total{namespace="well", upstream="10.96.0.10:53"}', values: 0+100x30}
      - {series: 'podnamed_upstream_failures_total{namespace="well", upstream="10.96.0.10:53"}', values: 0+9x30}
    alert_rule_test:
      - {alertname: PodnamedUpstreamFailing, eval_time: 9m}
      - alertname: PodnamedUpstreamFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: ill, upstream: "10.0.0.2:53", severity: warning}
            exp_annotations: {summary: "The upstream 10.0.0.2:53 is failing queries from ill."}

  - interval: 1m
    input_series:
      - {series: 'podnamed_watch_up{namespace="ill", pod="a"}', values: 0+0x10}
      - {series: 'podnamed_watch_up{namespace="ill", pod="b"}', values: 0+0x10}
      - {series: 'podnamed_watch_up{namespace="ill", pod="c"}', values: 1+0x10}
      - {series: 'podnamed_watch_up{namespace="well", pod="a"}', values: 1 1 1 0 0 0 0}
    alert_rule_test:
      - alertname: PodnamedWatchDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ill, severity: warning}
            exp_annotations: {summary: The watch of the API server is down in 2 of the pods in ill., description: "Among them: a b"}

  - interval: 1m
    input_series:
      - {series: 'podnamed_watch_up{namespace="ill", pod="a"}', values: 0+0x10}
      - {series: 'podnamed_subscriptions{namespace="ill", pod="a"}', values: 4+0x10}
      - {series: 'podnamed_watch_up{namespace="also-ill", pod="a"}', values: 0+0x10}
      - {series: 'podnamed_subscriptions{namespace="also-ill", pod="a"}', values: 0+0x10}
      - {series: 'podnamed_watch_up{namespace="well", pod="a"}', values: 1+0x10}
      - {series: 'podnamed_subscriptions{namespace="well", pod="a"}', values: 4+0x10}
      - {series: 'podnamed_subscriptions{namespace="well", pod="without-cluster-dns"}', values: 0+0x10}
    alert_rule_test:
      - {alertname: PodnamedWatchDown, eval_time: 6m}
      - {alertname: PodnamedRelayDown, eval_time: 4m}
      - alertname: PodnamedRelayDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The relay is out of reach, or has lost its own watch, for 2 of the pods that use it.
              description: "Among them: also-ill/a ill/a"

  - interval: 1m
    input_series:
      - {series: 'podnamed_ignored_annotations{namespace="ill", pod="a"}', values: 1+0x10}
      - {series: 'podnamed_ignored_annotations{namespace="well", pod="a"}', values: 0+0x10}
    alert_rule_test:
      - {alertname: PodnamedAnnotationIgnored, eval_time: 4m}
      - alertname: PodnamedAnnotationIgnored
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ill, severity: warning}
            exp_annotations: {summary: podnamed in ill ignores a wrong annotation. `podnamed doctor` names it.}

  - interval: 1m
    input_series:
      - {series: 'podnamed_services_let_go{namespace="ill", pod="a"}', values: 3+0x10}
      - {series: 'podnamed_services_let_go{namespace="ill", pod="b"}', values: 3+0x10}
      - {series: 'podnamed_services_let_go{namespace="well", pod="a"}', values: 0+0x10}
    alert_rule_test:
      - {alertname: PodnamedServicesLetGo, eval_time: 4m}
      - alertname: PodnamedServicesLetGo
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ill, severity: warning}
            exp_annotations: {summary: "podnamed in ill has dropped 3 of its Services to stay within max-endpoints."}

  - interval: 1m
    input_series:
      - {series: 'podnamed_dropped_total{namespace="ill", limit="queries_in_flight"}', values: 0+1x30}
      - {series: 'podnamed_dropped_total{namespace="well", limit="queries_in_flight"}', values: 0+0x17 500+0x12}
      - {series: 'podnamed_dropped_total{namespace="well", limit="endpoints"}', values: 0+1x30}
    alert_rule_test:
      - alertname: PodnamedAtLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: ill, limit: queries_in_flight, severity: warning}
            exp_annotations: {summary: podnamed in ill keeps reaching its limit on queries_in_flight.}

  - interval: 1m
    input_series:
      - {series: 'up{job="podnamed", namespace="ill", pod="a"}', values: 0+0x20}
      - {series: 'up{job="podnamed", namespace="well", pod="a"}', values: 1+0x20}
      - {series: 'up{job="other", namespace="well", pod="a"}', values: 0+0x20}
    alert_rule_test:
      - {alertname: PodnamedUnreachable, eval_time: 9m}
      - alertname: PodnamedUnreachable
        eval_time: 11m
        exp_alerts:
          - exp_labels: {namespace: ill, severity: warning}
            exp_annotations: {summary: Prometheus cannot scrape podnamed in 1 of the pods in ill.}

  # One replica is left at 5m, none is ready from 10m, one is again at 20m, and from 25m it is scaled to 0.
  - interval: 1m
    input_series:
      - {series: 'podnamed_replica_ready{namespace="ill", pod="a"}', values: 1+0x4 stale}
      - {series: 'podnamed_replica_ready{namespace="ill", pod="b"}', values: 1+0x9 0+0x9 1+0x4 stale}
    alert_rule_test:
      - {alertname: PodnamedTierDown, eval_time: 11m}
      - alertname: PodnamedTierDown
        eval_time: 13m
        exp_alerts: &down
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica of podnamed's relay is ready.}
      - {alertname: PodnamedTierDown, eval_time: 24m}
      - {alertname: PodnamedTierDown, eval_time: 28m, exp_alerts: *down}

  - interval: 1m
    input_series:
      - {series: 'podnamed_restarts_total{namespace="ill", pod="a"}', values: 0+1x20}
      - {series: 'podnamed_restarts_total{namespace="well", pod="a"}', values: 0+0x9 1+0x10}
    alert_rule_test:
      - alertname: PodnamedRestarting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: ill, severity: warning}
            exp_annotations: {summary: podnamed keeps restarting in 1 of the pods in ill. Its log says why., description: "Among them: a"}

  - interval: 1m
    input_series:
      - {series: 'podnamed_webhook_ready{pod="a"}', values: 1+0x4 stale}
      - {series: 'podnamed_webhook_ready{pod="b"}', values: 1+0x9 stale}
    alert_rule_test:
      - {alertname: PodnamedWebhookDown, eval_time: 11m}
      - alertname: PodnamedWebhookDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "podnamed's webhook is down. New pods start without the sidecar, or are refused if they ask for it."}

  # At 40m, "ill" has its second skipped pod, and "new" its first.
  - interval: 1m
    input_series:
      - {series: 'podnamed_admissions_total{namespace="podnamed", exported_namespace="ill", outcome="skipped"}', values: 1+0x39 2+0x60}
      - {series: 'podnamed_admissions_total{namespace="new", outcome="skipped"}', values: _x40 1+0x60}
      - {series: 'podnamed_admissions_total{namespace="podnamed", exported_namespace="well", outcome="skipped"}', values: 1+0x100}
      - {series: 'podnamed_admissions_total{namespace="podnamed", exported_namespace="well", outcome="injected"}', values: 1+1x100}
    alert_rule_test:
      - {alertname: PodnamedPodsSkipped, eval_time: 35m}
      - alertname: PodnamedPodsSkipped
        eval_time: 45m
        exp_alerts:
          - exp_labels: {namespace: ill, severity: warning}
            exp_annotations: {summary: Pods in ill went without the sidecar. Their annotation podnamed/skipped says why.}
          - exp_labels: {namespace: new, severity: warning}
            exp_annotations: {summary: Pods in new went without the sidecar. Their annotation podnamed/skipped says why.}
      - {alertname: PodnamedPodsSkipped, eval_time: 80m}

  # At 20m, "ill" has one more refusal, and "new" starts with one.
  - interval: 1m
    input_series:
      - {series: 'podnamed_unlisted_total{namespace="ill"}', values: 8+0x19 9+0x40}
      - {series: 'podnamed_unlisted_total{namespace="new"}', values: _x20 1+0x40}
      - {series: 'podnamed_unlisted_total{namespace="well"}', values: 0+0x60}
    alert_rule_test:
      - {alertname: PodnamedNamesRefused, eval_time: 15m}
      - alertname: PodnamedNamesRefused
        eval_time: 22m
        exp_alerts:
          - exp_labels: {namespace: ill, severity: warning}
            exp_annotations: {summary: Pods in ill look up names that their allow-list refuses. `podnamed top` shows which.}
          - exp_labels: {namespace: new, severity: warning}
            exp_annotations: {summary: Pods in new look up names that their allow-list refuses. `podnamed top` shows which.}
      - {alertname: PodnamedNamesRefused, eval_time: 40m}
