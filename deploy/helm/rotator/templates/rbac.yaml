{{- define "rotator.workloadRules" }}
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [list, watch]
# For each namespace's rotator-digest-key.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [list, watch, patch]
# They keep the records that `kubectl rollout undo` overwrites.
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list, watch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- if .Values.features.notify }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, patch]
{{- end }}
{{- if .Values.features.evict }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
{{- end }}
{{- if .Values.features.snapshots }}
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get, create, delete]
# A copy stays while any of these names it.
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [list]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [list]
{{- end }}
{{- end }}

{{- define "rotator.leaseRules" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "rotator.name" . }}]
  verbs: [get, update]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- end }}

{{- define "rotator.namespaceRules" }}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
{{- end }}

{{- $name := include "rotator.globalName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "rotator.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rotator.labels" . | nindent 4 }}
{{- include "rotator.grant" (dict "root" . "name" (print $name ".lease") "namespace" .Release.Namespace "rules" "rotator.leaseRules") }}
{{- /* With no list, the one empty namespace makes a ClusterRole. */}}
{{- range .Values.scope.namespaces | default (list "") }}
{{- include "rotator.grant" (dict "root" $ "name" $name "namespace" . "rules" "rotator.workloadRules") }}
{{- end }}
{{- if .Values.scope.namespaceSelector }}
{{- include "rotator.grant" (dict "root" . "name" (print $name ".namespaces") "rules" "rotator.namespaceRules") }}
{{- end }}
