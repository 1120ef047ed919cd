# No image is published: build compose/Dockerfile and push it to your registry.
image: ""
imagePullSecrets: []

# The same cluster and broker as the service's.
cluster: default
broker: ""

# More keys for the [kafka] table, as TOML, such as tls, sasl and password_file.
kafka: ""

# One collector on each GPU node. It is privileged, since a container cannot otherwise open /dev/kmsg.
node:
  enabled: true
  # A Secret of yours, whose keys appear as files in /run/secrets/heeler.
  secret: ""
  # On the host, so that the cursor and the spool outlast the pod.
  spoolPath: /var/lib/heeler-collect
  settings: |
    [collect.kmsg]
    [collect.sysfs]
  nodeSelector:
    nvidia.com/gpu.present: "true"
  # A node that has been tainted for being sick is the one most worth hearing from.
  tolerations:
    - operator: Exists
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 512Mi}

# One collector that watches nodes and pods. Add [collect.prometheus] or [[collect.redfish]] to its settings.
central:
  enabled: true
  secret: ""
  # A PersistentVolumeClaim of yours. With none, the cursors and the spool last as long as the pod.
  spoolClaim: ""
  # Whether to follow jobs' logs for their steps and failures. It lets the collector read every pod's log.
  jobOutput: false
  settings: ""
  nodeSelector: {}
  tolerations: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

# The service. It listens on its pod's loopback until its settings give it tokens, TLS and another address.
service:
  enabled: false
  replicas: 1
  mode: observe
  # More tables for its heeler.toml, such as [prices], [[modes]], [[act.redfish]] and [slack].
  settings: ""
  secret: ""
  # A PersistentVolumeClaim of yours, for what is saved before a reboot. With none, it lasts as long as the pod.
  evidenceClaim: ""
  nodeSelector: {}
  tolerations: []
  resources:
    requests: {cpu: 500m, memory: 1Gi}

# A service account, RELEASE-act, that may change nodes and evict pods. The chart's service then acts through it.
act:
  enabled: false
