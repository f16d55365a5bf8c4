# Nearly every value of the chart, none at its default.
image: {repository: registry.example/rotator, digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
scope:
  ignoreNamespaces: [kube-system]
  namespaceSelector: team in (shop, billing)
  workloadSelector: "!manual"
  objectSelector: reload=true
  ignoreKind: configmaps
  workloadTypes: [cronjobs, rollouts]
  ignoreWorkloadTypes: [deploymentconfigs]
  crossNamespaceSources: ["*"]
all: true
debounce: 2 sec
rolloutTimeout: 1d
canary: true
wave: true
csi: true
reloadOnCreate: true
reloadOnDelete: true
annotationNames:
  auto: example.com/a
  configmapAuto: example.com/b
  secretAuto: example.com/c
  configmap: example.com/d
  secret: example.com/e
  search: example.com/f
  match: example.com/g
  ignore: example.com/h
  pausePeriod: example.com/i
  pausedAt: example.com/j
alerts: {existingSecret: chat, sink: slack, additionalInfo: "prod: eu"}
webhook: {enabled: true}
logLevel: debug
extraEnv: [{name: GOMEMLIMIT, value: 200MiB}]
extraEnvFrom: [{configMapRef: {name: proxy}}]
extraVolumes: [{name: ca, configMap: {name: ca}}]
extraVolumeMounts: [{name: ca, mountPath: /ca}]
serviceAccount: {name: deliverer, labels: {of: account}, annotations: {of: account}}
commonLabels: {team: platform, app.kubernetes.io/name: other}
deploymentAnnotations: {of: deployment}
podLabels: {of: pod}
service: {labels: {of: service}, annotations: {of: service}}
podSecurityContext: {runAsUser: null, runAsGroup: null}
securityContext: {runAsUser: 1000}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
dnsConfig: {options: [{name: ndots, value: "1"}]}
podDisruptionBudget: {enabled: true, minAvailable: 50%}
networkPolicy: {enabled: true, metricsFrom: [{namespaceSelector: {matchLabels: {role: monitoring}}}]}
serviceMonitor: {enabled: true, labels: {release: prometheus}, endpoint: {interval: 15s}}
podMonitor: {enabled: true, endpoint: {honorLabels: false}}
