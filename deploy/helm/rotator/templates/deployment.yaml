{{- $name := include "rotator.name" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rotator.labels" . | nindent 4 }}
  annotations:
    # Opts out of restarts, even under `all`: the controller rereads its certificate by itself.
    reloader.stakater.com/auto: "false"
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "rotator.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rotator.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: "{{ required "set image.repository to where you pushed the result of `make image`" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            - --leader-elect
            - --lease-namespace={{ .Release.Namespace }}
            - --lease-name={{ $name }}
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
            {{- with .Values.scope.ignoreNamespaces }}
            - --ignore-namespaces={{ join "," . }}
            {{- end }}
            {{- with .Values.scope.namespaceSelector }}
            - {{ print "--namespace-selector=" . | quote }}
            {{- end }}
            {{- with .Values.scope.workloadSelector }}
            - {{ print "--selector=" . | quote }}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-address=:9443
            - --webhook-cert-dir=/tls
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources: {{- toYaml .Values.resources | nindent 12 }}
      {{- if .Values.webhook.enabled }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ .Values.webhook.existingSecret | default (print $name "-webhook") }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "rotator.selector" . | nindent 14 }}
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
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rotator.labels" . | nindent 4 }}
spec:
  selector: {{- include "rotator.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    {{- if .Values.webhook.enabled }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
