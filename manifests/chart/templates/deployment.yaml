{{- $name := include "pending-bot.name" . -}}
{{- $image := .Values.image -}}
{{- $repository := required "Set image.repository to where you pushed the image." $image.repository -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pending-bot.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if gt (int .Values.replicas) 1 }}
  # A full cluster has no room for a surge.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "pending-bot.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "pending-bot.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ print (include "pending-bot.config" .) (include "pending-bot.tokens" .) | sha256sum | quote }}
        {{- $scrape := dict "prometheus.io/scrape" (not .Values.podMonitor.enabled | toString) "prometheus.io/port" "8080" }}
        {{- merge (dict) .Values.podAnnotations $scrape | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "pending-bot.serviceAccount" . }}
      enableServiceLinks: false
      {{- with include "pending-bot.priorityClass" . }}
      priorityClassName: {{ . }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      # On different nodes wherever there are two to choose from.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "pending-bot.selectorLabels" . | nindent 14 }}
      {{- end }}
      containers:
        - name: pending-bot
          image: "{{ $repository }}{{ if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default .Chart.AppVersion }}{{ end }}"
          imagePullPolicy: {{ $image.pullPolicy }}
          args: [serve]
          env:
            {{- range $key := list "SLACK_BOT_TOKEN" (ternary "SLACK_SIGNING_SECRET" "SLACK_APP_TOKEN" .Values.http.enabled) }}
            - name: {{ $key }}
              valueFrom:
                secretKeyRef: {name: {{ $.Values.slack.existingSecret | default $name | quote }}, key: {{ $key }}}
            {{- end }}
            - {name: PENDING_BOT_CONFIG, value: /etc/pending-bot/config.yaml}
            - {name: PENDING_BOT_STATE, value: cluster}
            - {name: PENDING_BOT_HOST, value: 0.0.0.0}
            {{- with .Values.proxy.url }}
            - {name: HTTPS_PROXY, value: {{ quote . }}}
            - {name: NO_PROXY, value: {{ prepend $.Values.proxy.noProxy "$(KUBERNETES_SERVICE_HOST)" | join "," | quote }}}
            {{- end }}
            {{- if .Values.extraCa.existingConfigMap }}
            # OpenSSL still finds the public CAs in its folder of certificates.
            - {name: SSL_CERT_FILE, value: /etc/pending-bot-ca/ca.crt}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/pending-bot, readOnly: true}
            # The Kubernetes client unpacks a kubeconfig's certificates here.
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.kubeconfig.existingSecret }}
            - {name: kubeconfig, mountPath: /tmp/.kube, readOnly: true}
            {{- end }}
            {{- if .Values.extraCa.existingConfigMap }}
            - {name: ca, mountPath: /etc/pending-bot-ca, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
        {{- with .Values.kubeconfig.existingSecret }}
        - name: kubeconfig
          secret:
            secretName: {{ quote . }}
            items: [{key: {{ quote $.Values.kubeconfig.key }}, path: config}]
        {{- end }}
        {{- with .Values.extraCa.existingConfigMap }}
        - name: ca
          configMap:
            name: {{ quote . }}
            items: [{key: {{ quote $.Values.extraCa.key }}, path: ca.crt}]
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
