# Built from deploy/Dockerfile, and pushed where the cluster can pull it.
image: ""
imagePullSecrets: []

workers:
  replicas: 2
  # A Secret with weir.env, and with the variables that tools and models need. Default: RELEASE-worker.
  secret: ""
  # Further variables, such as WEIR_NAMESPACE.
  env: {}
  # For the views, which are a cache.
  storage: 20Gi
  storageClass: ""
  resources:
    requests: {cpu: 500m, memory: 512Mi}

# A Secret with ca.crt and, for the brokers, tls.crt and tls.key. Default: RELEASE-tls.
tlsSecret: ""

brokers:
  # With false, WEIR_NATS in the workers' Secret names brokers that run elsewhere.
  enabled: true
  image: docker.io/library/nats:2.15.1-alpine
  # A Secret with nats.env. Default: RELEASE-nats.
  secret: ""
  storage: 50Gi
  storageClass: ""
  # With false, one node's failure can take the quorum, or every copy of the log.
  onSeparateNodes: true
  resources:
    requests: {cpu: 500m, memory: 1Gi}

agents:
  # Whether weir may launch images as pods.
  enabled: true
  # Not the release's own: whoever can create pods in a namespace can read its Secrets. Default: RELEASE-agents.
  namespace: ""
  createNamespace: true
