{{- with .Values.podDisruptionBudget }}
{{- if .enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "rotator.name" $ }}
  {{- include "rotator.metadata" (list $ dict) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "rotator.selector" $ | nindent 6 }}
  # A replica that cannot start must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- $limit := pick . "minAvailable" "maxUnavailable" | default (dict "maxUnavailable" 1) }}
  {{- if gt (len $limit) 1 }}
  {{- fail "set either podDisruptionBudget.minAvailable or podDisruptionBudget.maxUnavailable" }}
  {{- end }}
  {{- toYaml $limit | nindent 2 }}
{{- end }}
{{- end }}
