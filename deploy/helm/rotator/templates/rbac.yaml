{{- define "rotator.objectRules" }}
- apiGroups: [""]
  resources: {{ without (list "secrets" "configmaps") .Values.scope.ignoreKind | toJson }}
  verbs: [list, watch]
{{- end }}

{{- define "rotator.workloadRules" }}
{{- $scope := .Values.scope }}
{{- include "rotator.objectRules" . }}
{{- if ne (toString $scope.ignoreKind) "secrets" }}
# For each namespace's rotator-digest-key.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create]
{{- end }}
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
# Pods that started with the new value need no restart.
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
{{- $groups := dict "cronjobs" "batch/v1" "jobs" "batch/v1" "rollouts" "argoproj.io/v1alpha1" "deploymentconfigs" "apps.openshift.io/v1" }}
{{- $kinds := dict "rollouts" "Rollout" "deploymentconfigs" "DeploymentConfig" }}
{{- range $type, $version := $groups }}
{{- $acts := has $type ($scope.workloadTypes | default list) }}
{{- /* The admin of a namespace could not grant a right to a kind that the cluster lacks. */}}
{{- $grantable := or (not $scope.namespaces) (not (hasKey $kinds $type)) ($.Capabilities.APIVersions.Has (print $version "/" (get $kinds $type))) }}
{{- if and (or $acts $grantable) (not (has $type ($scope.ignoreWorkloadTypes | default list))) }}
- apiGroups: [{{ dir $version }}]
  resources: [{{ $type }}]
  {{- if not $acts }}
  # To warn of annotations that have no effect.
  verbs: [list, watch]
  {{- else if eq $type "jobs" }}
  verbs: [list, watch, patch, create, delete]
  {{- else }}
  verbs: [list, watch, patch]
  {{- end }}
{{- if and $acts (eq $type "cronjobs") }}
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create]
{{- end }}
{{- end }}
{{- end }}
{{- if .Values.csi }}
- apiGroups: [secrets-store.csi.x-k8s.io]
  resources: [secretproviderclasses, secretproviderclasspodstatuses]
  verbs: [list, watch]
{{- end }}
{{- if include "rotator.on" .Values.features.notify }}
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
{{- end }}
{{- if include "rotator.on" .Values.features.evict }}
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
{{- end }}
{{- if include "rotator.on" .Values.features.snapshots }}
- apiGroups: [""]
  resources: {{ without (list "secrets" "configmaps") $scope.ignoreKind | toJson }}
  verbs: [get, create, delete]
# A copy stays while any of these names it.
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
{{- if include "rotator.creates" .Values.serviceAccount }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "rotator.account" . }}
  {{- include "rotator.metadata" (list . (.Values.serviceAccount | default dict)) | nindent 2 }}
{{- end }}
{{- if include "rotator.creates" .Values.rbac }}
{{- include "rotator.grant" (dict "root" . "name" (print $name ".lease") "namespace" .Release.Namespace "rules" "rotator.leaseRules") }}
{{- /* With no list, the one empty namespace makes a ClusterRole. */}}
{{- range .Values.scope.namespaces | default (list "") | uniq }}
{{- include "rotator.grant" (dict "root" $ "name" $name "namespace" . "rules" "rotator.workloadRules") }}
{{- end }}
{{- if .Values.scope.namespaceSelector }}
{{- include "rotator.grant" (dict "root" . "name" (print $name ".namespaces") "rules" "rotator.namespaceRules") }}
{{- end }}
{{- if .Values.scope.namespaces }}
{{- range .Values.scope.crossNamespaceSources | default list | uniq }}
{{- if eq . "*" }}
{{- fail "with scope.namespaces, scope.crossNamespaceSources must name each namespace" }}
{{- end }}
{{- include "rotator.grant" (dict "root" $ "name" (print $name ".sources") "namespace" . "rules" "rotator.objectRules") }}
{{- end }}
{{- end }}
{{- end }}
