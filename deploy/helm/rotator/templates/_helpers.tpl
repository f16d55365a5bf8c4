{{/* Cut to 55, so that it is still a DNS label with "-webhook" after it. */}}
{{- define "rotator.name" -}}
{{- (contains "rotator" .Release.Name | ternary .Release.Name (printf "%s-rotator" .Release.Name)) | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside the release's namespace, where two releases may meet. */}}
{{- define "rotator.globalName" -}}
{{- printf "%s.%s" (include "rotator.name" .) .Release.Namespace -}}
{{- end -}}

{{- define "rotator.selector" -}}
app.kubernetes.io/name: rotator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "rotator.labels" -}}
{{ include "rotator.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* A role and its binding. Takes root, name, rules, and a namespace unless it is cluster-wide. */}}
{{- define "rotator.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- include "rotator.grantMetadata" . | nindent 2 }}
rules: {{- include .rules .root | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- include "rotator.grantMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "rotator.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{- define "rotator.grantMetadata" -}}
name: {{ .name }}
{{- with .namespace }}
namespace: {{ . | quote }}
{{- end }}
labels: {{- include "rotator.labels" .root | nindent 2 }}
{{- end -}}
