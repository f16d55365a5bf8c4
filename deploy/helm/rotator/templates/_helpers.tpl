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
{{ include "rotator.labelsWith" (list . dict) }}
{{- end -}}

{{/* Takes the root and more labels. None can replace those that the selectors use. */}}
{{- define "rotator.labelsWith" -}}
{{- $root := first . }}
{{- $managed := dict "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- merge (include "rotator.selector" $root | fromYaml) (last . | default dict) ($root.Values.commonLabels | default dict) $managed | toYaml }}
{{- end -}}

{{/* Takes the root and a section of the values, which may have labels and annotations. */}}
{{- define "rotator.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "rotator.labelsWith" (list (first .) (last .).labels) | nindent 2 }}
{{- with (last .).annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/*
Any section of the values may be absent, since `helm upgrade --reuse-values` brings no new defaults.
So templates write (.Values.section).key, and this is "true" for a section whose create is not false.
*/}}
{{- define "rotator.creates" -}}
{{- if ne (toString (. | default dict).create) "false" }}true{{ end }}
{{- end -}}

{{/* "true" for a switch that is on, even if it was given as a string. */}}
{{- define "rotator.on" -}}
{{- if has (toString . | lower) (list "true" "1") }}true{{ end }}
{{- end -}}

{{- define "rotator.account" -}}
{{- if include "rotator.creates" .Values.serviceAccount }}
{{- (.Values.serviceAccount).name | default (include "rotator.name" .) }}
{{- else }}
{{- required "serviceAccount.create=false needs serviceAccount.name" .Values.serviceAccount.name }}
{{- end }}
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
    name: {{ include "rotator.account" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{- define "rotator.grantMetadata" -}}
name: {{ .name }}
{{- with .namespace }}
namespace: {{ . | quote }}
{{- end }}
labels: {{- include "rotator.labels" .root | nindent 2 }}
{{- end -}}
