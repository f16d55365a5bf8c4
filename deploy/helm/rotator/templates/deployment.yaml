{{- $name := include "rotator.name" . -}}
{{- $webhook := include "rotator.on" .Values.webhook.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rotator.labels" . | nindent 4 }}
  {{- /* Opts out of restarts, even under `all`: the controller rereads its certificate by itself. */}}
  {{- $optOut := dict ((.Values.annotationNames).auto | default "reloader.stakater.com/auto") "false" }}
  annotations: {{- merge dict (.Values.deploymentAnnotations | default dict) $optOut | toYaml | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "rotator.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rotator.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "rotator.account" . }}
      {{- $unprivileged := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{- .Values.podSecurityContext | default $unprivileged | toYaml | nindent 8 }}
      containers:
        - name: controller
          {{- $repository := required "set image.repository to where you pushed the result of `make image`" .Values.image.repository }}
          {{- if .Values.image.digest }}
          image: "{{ $repository }}@{{ .Values.image.digest }}"
          {{- else }}
          image: "{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          {{- end }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "rotator.args" . | nindent 12 }}
          {{- with include "rotator.env" . | trim }}
          env: {{- . | nindent 12 }}
          {{- end }}
          {{- with .Values.extraEnvFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            {{- if $webhook }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
          {{- $confined := dict "readOnlyRootFilesystem" true "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL")) }}
          securityContext: {{- .Values.securityContext | default $confined | toYaml | nindent 12 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          {{- $mounts := .Values.extraVolumeMounts | default list }}
          {{- $volumes := .Values.extraVolumes | default list }}
          {{- if $webhook }}
          {{- $secret := .Values.webhook.existingSecret | default (print $name "-webhook") }}
          {{- $mounts = prepend $mounts (dict "name" "tls" "mountPath" "/tls" "readOnly" true) }}
          {{- $volumes = prepend $volumes (dict "name" "tls" "secret" (dict "secretName" $secret)) }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
        {{- $ours := dict "matchLabels" (include "rotator.selector" . | fromYaml) }}
        {{- range .Values.topologySpreadConstraints | default (list $apart) }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $ours) | toJson }}
        {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.dnsConfig }}
      dnsConfig: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  {{- include "rotator.metadata" (list . (.Values.service | default dict)) | nindent 2 }}
spec:
  selector: {{- include "rotator.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    {{- if $webhook }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
