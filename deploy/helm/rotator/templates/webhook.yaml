{{- if include "rotator.on" .Values.webhook.enabled }}
{{- if not (include "rotator.on" .Values.features.snapshots) }}
{{- fail "webhook.enabled needs features.snapshots" }}
{{- end }}
{{- $name := include "rotator.name" . }}
{{- $caBundle := b64enc .Values.webhook.caBundle }}
{{- if not .Values.webhook.existingSecret }}
{{- /* An upgrade keeps the certificate that is there. */}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (print $name "-webhook")).data }}
{{- if not $data }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $ca := genCA $name 3650 }}
{{- $leaf := genSignedCert $name nil (list $host) 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
{{- end }}
{{- $caBundle = index $data "ca.crt" }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rotator.labels" . | nindent 4 }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "rotator.globalName" . }}
  labels: {{- include "rotator.labels" . | nindent 4 }}
  {{- with .Values.webhook.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - name: pin.snapshots.rotator
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, path: /pin}
      {{- with $caBundle }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE, UPDATE]
    {{- with .Values.scope.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    matchConditions:
      - name: asks-for-snapshots
        expression: has(object.metadata.annotations) && 'rotator/snapshot' in object.metadata.annotations
      - name: not-the-controller
        expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "rotator.account" . }}'
{{- end }}
