image:
  # The image that you built from deploy/container/Containerfile.
  repository: ""
  # The chart's appVersion where empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

agent:
  # The agents' own image, with its tag, where only they should carry the GPU tools.
  image: ""
  # A Secret whose key `token` is a join token. RELEASE-join where empty.
  joinSecret: ""
  # What agent.yaml would hold.
  settings: {}
  # The GPU Operator makes this class, and from 25.10 on leaves the default runtime without GPUs.
  # Set it to "" where there is no such class, and the default runtime is NVIDIA's.
  runtimeClassName: nvidia
  # How long a new pod waits for the driver. It then starts anyway, so that a node with a broken driver is reported.
  driverWaitSeconds: 900
  podAnnotations: {}
  priorityClassName: ""
  # The GPU Operator sets this label. Set it to null to choose nodes by another.
  nodeSelector:
    nvidia.com/gpu.present: "true"
    # From Operator 26.7 on, add this, and a driver upgrade waits until the agent has ended:
    # nvidia.com/gpu.deploy.client: "true"
  # It must stay on a node that is drained or tainted, since that is where retests run.
  tolerations:
    - operator: Exists
  # No limits: the checks use the whole node.
  resources:
    requests: { cpu: 100m, memory: 256Mi }
  # Holds the node's identity and spool.
  hostDataDir: /var/lib/airworthy/agent
  # For the file systems that the storage checks test.
  extraVolumes: []
  extraVolumeMounts: []

collector:
  # What collector.yaml would hold. `drain.scheduler: kubernetes` also grants it the right to read and patch nodes,
  # and `jobs.scheduler: kubernetes` the right to list and watch pods.
  # Port 9470 serves HTTPS from the site's CA. Behind an ingress that adds TLS, `http: { plain: true }` turns that off.
  settings: {}
  nodeSelector: {}
  # It must be able to start on a node that it has itself taken out of service.
  tolerations:
    - { key: node.kubernetes.io/unschedulable, operator: Exists }
    - { key: airworthy/out-of-service, operator: Exists }
  # As in a container's spec: HTTPS_PROXY and NO_PROXY, for example.
  env: []
  # A ConfigMap whose key `ca.crt` holds further certificate authorities, for alerts and remote write.
  caConfigMap: ""
  resources:
    requests: { cpu: 500m, memory: 1Gi }
  storage:
    # The default retention keeps up to 100 GiB of samples. Use block storage: SQLite must not be on NFS.
    size: 128Gi
    className: ""
  serviceType: ClusterIP
  # For the files that settings name, such as a webhook's URL.
  extraVolumes: []
  extraVolumeMounts: []
  # Such as Litestream. The store is collector/airworthy.db in the volume `data`.
  extraContainers: []

serviceMonitor:
  enabled: false
  # A Secret whose key `token` is a viewer token. RELEASE-viewer where empty.
  tokenSecret: ""
  labels: {}
  interval: 30s
  timeout: 25s
  detail: full
  # Also scrape dcgm-exporter's names.
  dcgmNames: false
  # Where empty, it trusts the site's CA in the ConfigMap RELEASE-site-ca. Set it where collector.settings.http.tls is set.
  tlsConfig: {}
