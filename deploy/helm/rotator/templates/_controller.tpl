{{- define "rotator.args" -}}
- controller
- --leader-elect
- --lease-namespace={{ .Release.Namespace }}
- --lease-name={{ include "rotator.name" . }}
- --metrics-address=:8080
- --health-address=:8081
- --log-format={{ .Values.logFormat }}
- --all={{ .Values.all }}
- --whole-object={{ .Values.wholeObject }}
- --debounce={{ .Values.debounce }}
- --max-rollouts={{ int .Values.maxRollouts }}
- --rollout-timeout={{ .Values.rolloutTimeout }}
- --snapshots={{ .Values.features.snapshots }}
{{- with .Values.scope.namespaces }}
- --namespaces={{ join "," . }}
{{- end }}
{{- /* These are passed only when they are set. */}}
{{- $scope := .Values.scope }}
{{- if and $scope.crossNamespaceSources (not .Values.wave) }}
{{- fail "scope.crossNamespaceSources needs wave, since only Wave's annotations name other namespaces" }}
{{- end }}
{{- $names := .Values.annotationNames | default dict }}
{{- range $flag, $value := dict
  "ignore-namespaces" (join "," $scope.ignoreNamespaces)
  "namespace-selector" $scope.namespaceSelector
  "selector" $scope.workloadSelector
  "resource-label-selector" $scope.objectSelector
  "resources-to-ignore" $scope.ignoreKind
  "workload-types" (join "," $scope.workloadTypes)
  "ignored-workload-types" (join "," $scope.ignoreWorkloadTypes)
  "cross-namespace-sources" (join "," $scope.crossNamespaceSources)
  "canary" .Values.canary
  "wave" .Values.wave
  "enable-csi-integration" .Values.csi
  "reload-on-create" .Values.reloadOnCreate
  "reload-on-delete" .Values.reloadOnDelete
  "log-level" .Values.logLevel
  "webhook-url" (.Values.postOnly).url
  "auto-annotation" $names.auto
  "configmap-auto-annotation" $names.configmapAuto
  "secret-auto-annotation" $names.secretAuto
  "configmap-annotation" $names.configmap
  "secret-annotation" $names.secret
  "auto-search-annotation" $names.search
  "search-match-annotation" $names.match
  "ignore-annotation" $names.ignore
  "pause-deployment-annotation" $names.pausePeriod
  "pause-deployment-time-annotation" $names.pausedAt
}}
{{- if $value }}
- {{ printf "--%s=%v" $flag $value | quote }}
{{- end }}
{{- end }}
{{- if include "rotator.on" .Values.webhook.enabled }}
- --webhook-address=:9443
- --webhook-cert-dir=/tls
{{- end }}
{{- range compact (.Values.extraArgs | default list) }}
- {{ . | quote }}
{{- end }}
{{- end -}}

{{- define "rotator.env" -}}
{{- with .Values.postOnly }}
{{- if and .url .existingSecret }}
{{- fail "set either postOnly.url or postOnly.existingSecret" }}
{{- else if .existingSecret }}
- name: ROTATOR_WEBHOOK_URL
  valueFrom: {secretKeyRef: {name: {{ quote .existingSecret }}, key: {{ .key | default "url" | quote }}}}
{{- end }}
{{- end }}
{{- with .Values.alerts }}
{{- if .existingSecret }}
- {name: ALERT_ON_RELOAD, value: "true"}
- {name: ALERT_SINK, value: {{ .sink | default "raw" | quote }}}
- name: ALERT_WEBHOOK_URL
  valueFrom: {secretKeyRef: {name: {{ quote .existingSecret }}, key: {{ .key | default "ALERT_WEBHOOK_URL" | quote }}}}
{{- with .additionalInfo }}
- {name: ALERT_ADDITIONAL_INFO, value: {{ quote . }}}
{{- end }}
{{- else if or .additionalInfo (ne (.sink | default "raw") "raw") }}
{{- fail "alerts need alerts.existingSecret, which holds the URL" }}
{{- end }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end -}}
