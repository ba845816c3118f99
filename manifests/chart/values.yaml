# Each part is off until you turn it on. docs/chart.md is the manual.
#
# Every `settings` takes those of `podnamed serve`, by their keys in the configuration file:
#
#   settings:
#     endpoint-names: pod
#     route: [corp.example=10.0.0.2]

# Where you pushed the image. Empty means podnamed:<version>, which is in no registry.
image: ""
# Names of Secrets, for the shared and the node pods. An injected pod uses its own.
imagePullSecrets: []

# A Deployment that holds every namespace, with a Service and a disruption budget.
shared:
  enabled: false
  replicas: 2
  # The Service's address, which clients are given. Empty lets Kubernetes choose.
  clusterIP: ""
  # Serves sidecars that have --watch-from, on port 9154. It asks them for no credentials.
  relay: true
  # How long a replaced pod goes on answering. Every node's kube-proxy must catch up in this time.
  drainSeconds: 20
  settings:
    # A replica without its first list takes no traffic, since the others have the answers.
    sync-timeout: never
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi} # fits the default of max-endpoints
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  priorityClassName: ""

# A DaemonSet on the host's network that holds every namespace. Its namespace needs Pod Security "privileged".
node:
  enabled: false
  # Where it serves DNS. Only the node itself reaches loopback; add $(NODE_IP) to serve pods too.
  listen: [127.0.0.153]
  # The port of /metrics, /healthz and /readyz, on every address of the node.
  adminPort: 9153
  # With `watch-from: <shared Service>.<namespace>.svc:9154` it follows the tier, and needs no ClusterRole.
  settings: {}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi} # fits the default of max-endpoints
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - operator: Exists
  priorityClassName: ""

# Gives the sidecar to each new pod with the label podnamed/inject: "true". Needs MutatingAdmissionPolicy.
injection:
  enabled: false
  # Where the label counts. Every service account of each may list and watch its Services and EndpointSlices,
  # unless the settings have watch-from or no-watch.
  namespaces: []
  settings: {}

monitoring:
  # A PodMonitor for every podnamed in the cluster, sidecars included. Needs the Prometheus Operator.
  podMonitor: false
  # A PrometheusRule. Needs the Prometheus Operator.
  alerts: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  # More labels for these three, such as the one by which your Prometheus selects them.
  labels: {}
