# Each part is off until you turn it on. docs/chart.md is the manual.
#
# Each `settings` map takes the settings of `podnamed serve`, under the same keys as its --config file:
#
#   settings:
#     endpoint-names: pod
#     route: [corp.example=10.0.0.2]

# Where you pushed the image. Empty means podnamed:<version>, which is in no registry.
image: ""
# Names of Secrets, for the chart's own pods. An injected pod uses its own.
imagePullSecrets: []
# For every object of the chart.
commonLabels: {}
commonAnnotations: {}

# The shared tier: a Deployment that watches every namespace and serves the whole cluster. It comes with a Service and a
# PodDisruptionBudget.
shared:
  enabled: false
  replicas: 2
  # The Service's address, which clients are given. Empty lets Kubernetes choose.
  clusterIP: ""
  service:
    annotations: {}
    labels: {}
    ipFamilyPolicy: PreferDualStack
    # Such as PreferClose, from Kubernetes 1.31.
    trafficDistribution: ""
  # Passes Services on to sidecars that run with --watch-from, on port 9154. They need no credentials for that.
  relay: true
  networkPolicy:
    enabled: false
    # Who may reach DNS and the relay, as in a NetworkPolicy. Empty means every pod of the cluster.
    from: []
    # The same for /metrics.
    metricsFrom: []
  # How long a replaced pod goes on answering. Every node's kube-proxy must catch up in this time.
  drainSeconds: 20
  settings:
    # A new replica takes no traffic until it has loaded the Services, since the others have the answers.
    sync-timeout: never
  # Empty starts each new pod before an old one stops.
  strategy: {}
  # Empty spreads the pods over nodes and zones.
  topologySpreadConstraints: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi} # fits the default of max-endpoints
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {kubernetes.io/os: linux}
  affinity: {}
  tolerations: []
  priorityClassName: ""

# A DaemonSet on the host's network that watches every namespace. Its namespace needs Pod Security "privileged".
node:
  enabled: false
  # Where it serves DNS. Only the node itself reaches loopback; add $(NODE_IP) to serve pods too.
  listen: [127.0.0.153]
  # The port of /metrics, /healthz and /readyz, on every address of the node.
  adminPort: 9153
  # With `watch-from: <shared Service>.<namespace>.svc:9154` it gets Services from the shared tier, and needs no ClusterRole.
  settings: {}
  updateStrategy: {}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi} # fits the default of max-endpoints
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {kubernetes.io/os: linux}
  affinity: {}
  tolerations:
    - operator: Exists
  priorityClassName: ""

# Gives the sidecar to every new pod in a namespace with the label podnamed/inject: "true". These sidecars get their
# Services from the shared tier.
injection:
  enabled: false
  # The value of that label. A second release of the chart needs another.
  namespaceLabel: "true"
  # Namespaces where only the pods with podnamed/inject: "true" get it. Every service account of each may list and
  # watch its Services and EndpointSlices, unless the settings have watch-from or no-watch.
  namespaces: []
  # The defaults of every sidecar. A pod overrides one with the annotation podnamed/<key>.
  settings: {}
  # CPU and memory. What you leave out is as `podnamed inject` sets it.
  resources: {}
  # policy, webhook, or auto: the policy where the cluster has MutatingAdmissionPolicy, and else the webhook.
  method: auto
  # v1 or v1beta1, for the policy. Empty follows the cluster, or --kube-version under `helm template`.
  policyVersion: ""
  webhook:
    replicas: 2
    # The API server must be able to reach the pods on this port.
    port: 9443
    # Takes the certificate from cert-manager. Otherwise Helm makes one, and keeps it through upgrades.
    certManager: false
    resources:
      requests: {cpu: 10m, memory: 16Mi}
      limits: {memory: 256Mi}
    podAnnotations: {}
    podLabels: {}
    nodeSelector: {kubernetes.io/os: linux}
    affinity: {}
    tolerations: []
    priorityClassName: ""

# The short Jobs that Helm runs as hooks.
jobs:
  # Runs `podnamed check` on every setting before Helm changes anything.
  check: true
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {cpu: 100m, memory: 64Mi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {kubernetes.io/os: linux}
  affinity: {}
  # Empty means those of `shared`.
  tolerations: []
  priorityClassName: ""

monitoring:
  # A PodMonitor for every podnamed in the cluster, sidecars included. Needs the Prometheus Operator.
  podMonitor: false
  # A PrometheusRule. Needs the Prometheus Operator.
  alerts: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  # More labels for these three, such as the one by which your Prometheus selects them.
  labels: {}
