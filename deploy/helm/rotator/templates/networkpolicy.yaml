{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "rotator.name" $ }}
  {{- include "rotator.metadata" (list $ dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "rotator.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8080, protocol: TCP}]
      {{- with .metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    # The kubelet and the API server call from hosts, which no selector can name.
    - ports:
        - {port: 8081, protocol: TCP}
        {{- if include "rotator.on" $.Values.webhook.enabled }}
        - {port: 9443, protocol: TCP}
        {{- end }}
  {{- if .egress }}
  egress: {{- toYaml .egress | nindent 4 }}
  {{- else }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 443, protocol: TCP}
        - {port: 6443, protocol: TCP}
        - {port: 8443, protocol: TCP}
  {{- end }}
{{- end }}
{{- end }}
