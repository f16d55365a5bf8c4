{{- range $kind, $monitor := dict "ServiceMonitor" .Values.serviceMonitor "PodMonitor" .Values.podMonitor }}
{{- if ($monitor).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ $kind }}
metadata:
  name: {{ include "rotator.name" $ }}
  {{- include "rotator.metadata" (list $ $monitor) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "rotator.selector" $ | nindent 6 }}
  {{- /* honorLabels keeps the namespace of a delivery from being renamed. */}}
  {{- $endpoint := mergeOverwrite (dict "port" "metrics" "path" "/metrics" "honorLabels" true) ($monitor.endpoint | default dict) }}
  {{ eq $kind "PodMonitor" | ternary "podMetricsEndpoints" "endpoints" }}: {{- list $endpoint | toYaml | nindent 4 }}
{{- end }}
{{- end }}
