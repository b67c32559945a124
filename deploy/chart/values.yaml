image:
  # Required: where you pushed the image that deploy/Dockerfile builds.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# There are shards * (replicas + 1) node pods. `helm upgrade` moves the slots when these change.
shards: 3
replicas: 1

# With `replicated`, no acknowledged write is lost while one in-sync copy survives, and a shard
# refuses writes while it has no replica in sync. Use it with two replicas.
durability: async
# How long a silent primary keeps its shard.
failureTimeout: 1s
# Takes a refused connection as proof that a primary is dead. Some network plugins, policies and
# service meshes refuse connections to a living pod, and two primaries could then take writes.
fastFailover: false

# Node options that `slotwise config set` gives to the whole cluster, with no restart.
# Write sizes as text, and quote "yes" and "no".
settings:
  # Keep this at about three quarters of the nodes' memory limit.
  maxmemory: 768mb

auth:
  # A Secret with the keys password, accepted-passwords and cluster-secret. Without one, the chart
  # makes them up once. That needs `helm install`: `helm template` would make new ones each time.
  existingSecret: ""

tls:
  # A Secret with the keys tls.crt, tls.key and ca.crt turns TLS on, for every port.
  # It cannot be turned on or off later.
  existingSecret: ""
  # Whether applications must show a certificate: "yes", "no" or "optional".
  authClients: "no"

nodes:
  # Options for each node's command line. Changing them restarts the nodes, one at a time.
  options:
    appendonly: "yes"
  storage:
    size: 8Gi
    # The default is the Kubernetes cluster's.
    className: ""
  # Long enough to hand the shard over and to save all the data.
  terminationGracePeriodSeconds: 120
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

coordinators:
  # 3 or 5. It cannot be changed later.
  count: 3
  storage:
    size: 1Gi
    className: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

router:
  count: 2
  # More options for `slotwise router`.
  options:
    # Keep this well below the memory limit.
    total-buffer: 256mb
  service:
    type: ClusterIP
    annotations: {}
  resources:
    requests: {cpu: 250m, memory: 128Mi}
    limits: {memory: 512Mi}
  # The hook Jobs take these three too.
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

# The pods of each role are spread evenly. ScheduleAnyway prefers that, and DoNotSchedule insists.
spread:
  hosts: ScheduleAnyway
  zones: ScheduleAnyway

monitoring:
  # These two need the Prometheus operator.
  serviceMonitor: false
  prometheusRule: false
  # A ConfigMap with the label grafana_dashboard, for Grafana's sidecar.
  dashboard: false
  # Labels for all three, such as the one by which your Prometheus selects them.
  labels: {}
  interval: 15s

priorityClassName: ""
clusterDomain: cluster.local
