# Each part is off until you turn it on. docs/reference/chart.md is the manual.
#
# Each `settings` map takes the settings of `podnamed serve`, under the same keys as its --config file:
#
#   settings:
#     endpoint-names: pod
#     route: [corp.example=10.0.0.2]

# Where you pushed the image. Empty means podnamed:<version>, which is in no registry.
image: ""
# Names of Secrets, for the chart's own pods. Injected pods get injection.imagePullSecrets.
imagePullSecrets: []
# For every object of the chart.
commonLabels: {}
commonAnnotations: {}

# The relay: a Deployment that watches every namespace, and relays Services and settings to the sidecars. It comes
# with a Service and a PodDisruptionBudget.
shared:
  enabled: false
  replicas: 2
  # An address for the Service, at which it then also answers DNS queries, from any pod and about every namespace.
  clusterIP: ""
  service:
    annotations: {}
    labels: {}
    ipFamilyPolicy: PreferDualStack
    # Such as PreferClose, from Kubernetes 1.31.
    trafficDistribution: ""
  # Passes Services on to sidecars that run with --watch-from, on port 9154. Each gets its own namespace's, and those
  # that are shared with it; `relay-share: all` under `settings` gives every Service to anyone.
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
  # Empty spreads the pods over nodes and, unless you set an affinity, over zones.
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
  # With `watch-from: <shared Service>.<namespace>.svc:9154` it gets Services from the relay, and needs no ClusterRole.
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

# A webhook that gives the sidecar to every new pod in a namespace with the label podnamed/inject: "true", and to any
# pod with that label. These sidecars get their Services from the relay.
injection:
  enabled: false
  # The value of a namespace's label. A second release of the chart needs another, and serves only those namespaces.
  namespaceLabel: "true"
  # Names of Secrets to add to each injected pod, for the sidecar's image. They must exist in the pod's namespace.
  imagePullSecrets: []
  # The first layer of every sidecar's settings. The annotations podnamed/<key> of a Namespace and a pod come on top.
  settings: {}
  # CPU and memory, in place of the amounts that suit each pod. A request below its limit makes a Guaranteed pod Burstable.
  resources: {}
  webhook:
    replicas: 2
    # The API server must be able to reach the pods on this port. The kubelet's is open even in a private GKE cluster.
    port: 10250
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

# The short Job that Helm runs as a hook.
jobs:
  # Runs `podnamed check` on every setting before an install, or an upgrade that turns no part off.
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
  # Keeps all of each sidecar's series, about 50, in place of a dozen.
  allSeries: false
  # A PrometheusRule. Needs the Prometheus Operator.
  alerts: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  # More labels for these three, such as the one by which your Prometheus selects them.
  labels: {}
