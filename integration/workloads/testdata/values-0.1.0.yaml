image:
  # Required: where you pushed the result of `make image`.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One replica acts. The others stand by, and serve the webhook.
replicas: 2

scope:
  # With a list, the controller gets a Role in each and no ClusterRole.
  namespaces: []
  ignoreNamespaces: []
  # Label selectors, such as "team=shop".
  namespaceSelector: ""
  workloadSelector: ""

# Treat a workload with no annotation as rotator/on-change=restart.
all: false
# Act when any key of a used object changes, as Reloader does.
wholeObject: false
debounce: 500ms
# 0 for no cap.
maxRollouts: 50
rolloutTimeout: 15m

# Turning one of these off removes the rights that it needs.
features:
  evict: true
  notify: true
  snapshots: true

webhook:
  # Pins snapshots as a workload is applied. It never refuses a write.
  enabled: false
  # A kubernetes.io/tls Secret of your own, and the PEM of its CA. Without them the chart makes both.
  existingSecret: ""
  caBundle: ""
  annotations: {}

logFormat: plain
extraArgs: []

resources:
  requests:
    cpu: 20m
    memory: 96Mi

podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
