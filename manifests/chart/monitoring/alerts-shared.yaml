# A plain Prometheus rule file, for a cluster that has the relay.
groups:
  - name: podnamed-shared
    rules:
      - alert: PodnamedTierDown
        expr: absent(podnamed_replica_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of podnamed's relay is ready."
