image:
  # Required: where you pushed the result of `make image`.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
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
  # Only Secrets and ConfigMaps with these labels count.
  objectSelector: ""
  # secrets or configmaps: never read that kind, and get no right to.
  ignoreKind: ""
  # Act on these too: cronjobs, jobs, rollouts, deploymentconfigs.
  workloadTypes: []
  # Of the same four, those to leave alone with no Warning Event, and with no right to list them.
  ignoreWorkloadTypes: []
  # Namespaces, or "*", whose objects a workload elsewhere may follow by Wave's NAMESPACE/NAME.
  crossNamespaceSources: []

# Treat a workload with no annotation as rotator/on-change=restart.
all: false
# Act when any key of a used object changes, as Reloader does.
wholeObject: false
debounce: 500ms
# 0 for no cap.
maxRollouts: 50
rolloutTimeout: 15m
# Give a change to one workload first, and hold the others if that one does not become ready.
canary: false
# Honour Wave's annotations.
wave: false
# Follow the rotations of the Secrets Store CSI driver.
csi: false
# An object that Reloader's reload annotation lists counts when it appears, or when it goes.
reloadOnCreate: false
reloadOnDelete: false
# Other names for Reloader's annotations. The keys are auto, configmapAuto, secretAuto,
# configmap, secret, search, match, ignore, pausePeriod and pausedAt.
annotationNames: {}

# POST each changed object's name to a URL, and touch no workload. Give the URL, or a Secret that holds it.
postOnly:
  url: ""
  existingSecret: ""
  key: url

# Tell a chat of each delivery. The Secret holds the URL.
alerts:
  existingSecret: ""
  key: ALERT_WEBHOOK_URL
  # slack, teams, gchat or raw.
  sink: raw
  # Begins each message, such as the cluster's name.
  additionalInfo: ""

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
# debug, info, warning or error; else info.
logLevel: ""
extraArgs: []
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []

serviceAccount:
  create: true
  # Defaults to the release's name.
  name: ""
  labels: {}
  annotations: {}

rbac:
  create: true

resources:
  requests:
    cpu: 20m
    memory: 96Mi

# On every object.
commonLabels: {}
deploymentAnnotations: {}
podLabels: {}
podAnnotations: {}

service:
  labels: {}
  annotations: {}

# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]

nodeSelector: {}
tolerations: []
affinity: {}
# With none, the replicas prefer different nodes. A constraint with no labelSelector gets the release's.
topologySpreadConstraints: []
priorityClassName: ""
dnsConfig: {}

podDisruptionBudget:
  enabled: false
  # Set one of minAvailable and maxUnavailable; else maxUnavailable is 1.

networkPolicy:
  enabled: false
  # The peers that may read /metrics; else anyone.
  metricsFrom: []
  # Rules in place of the usual one, which allows DNS and TCP 443, 6443 and 8443 to anywhere.
  egress: []

# For the Prometheus Operator. The endpoint takes any of its fields, such as interval or relabelings.
serviceMonitor:
  enabled: false
  labels: {}
  annotations: {}
  endpoint: {}
podMonitor:
  enabled: false
  labels: {}
  annotations: {}
  endpoint: {}
