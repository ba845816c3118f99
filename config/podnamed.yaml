# podnamed's settings, for `podnamed serve --config podnamed.yaml`. A flag or a PODNAMED_* variable
# overrides this file; `podnamed check` shows the result. A list may be a single value.
# Each commented setting shows its default, or an example where it has none.

## Forwarding

# Cluster DNS. With `dnsPolicy: None` the pod's resolv.conf no longer names it.
upstream: [10.96.0.10]

# Other upstreams for a domain. Upstreams, routes and names reload when their file changes.
# route: [corp.example=10.0.0.2, corp.example=tcp://10.0.0.3]

# Fixed addresses, with their PTRs.
# host: [db.corp.example=10.0.0.7]
# hosts-file: /etc/hosts

# Other names of your own. `zone-file` takes whole zones.
# alias: [db=pg.data.svc.cluster.local, "*.old.example=www.new.example"]
# block: [telemetry.example]
# ip-family: 4

# cache-size: 2Mi
# max-stale: 1h

## What to watch

# By default, the pod's own namespace.
# namespace: [shop]
# all-namespaces: false

# By default, every Service. Naming them spares the API server.
# service: [web]

# Pass the Services on to other podnameds. They name this port in `watch-from`, and need no Role.
# relay: "[::]:9154"
# relay-share: namespace
# relay-memory: 256Mi

# max-endpoints: 200000
# sync-timeout: 5s

# The last known objects, for a restart while the API server is down.
# state-dir: /tmp/podnamed

## Records

# By default, from the search list.
# cluster-domain: cluster.local

# What SRV records call a Deployment's pod: `ip` as in CoreDNS, or `pod`.
# endpoint-names: ip

# List every running pod of these Services.
# publish-unready: [web]

# For the Services of a mesh: pod names, and every running pod.
# mesh: [web]

# Where podnamed runs, for `same.node` and `same.zone`. By default the zone follows from the node.
# node: node-1
# topology-zone: eu-1a

# unready-names: false
# authoritative: false
# prefer: local
# ttl: 5
# rotate: true
# oversize-srv: false

## Serving

# listen: [127.0.0.1:53]
# admin: "[::]:9153"
# allow: [127.0.0.0/8, 10.0.0.0/8]
# drain: 0s
# supervise: false
# memory-limit: 64Mi
# log-format: text
# log-queries: false
