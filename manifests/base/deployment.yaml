apiVersion: apps/v1
kind: Deployment
metadata:
  name: pending-bot
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: pending-bot
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pending-bot
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      serviceAccountName: pending-bot
      priorityClassName: pending-bot
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      # On different nodes wherever there are two to choose from.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: pending-bot
      containers:
        - name: pending-bot
          image: pending-bot
          args: [serve]
          envFrom:
            - secretRef:
                name: pending-bot-slack
          env:
            - name: PENDING_BOT_CONFIG
              value: /etc/pending-bot/config.yaml
            - name: PENDING_BOT_STATE
              value: cluster
            - name: PENDING_BOT_HOST
              value: 0.0.0.0
          ports:
            - name: http
              containerPort: 8080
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
          # From the figures in docs/performance.md.
          resources:
            requests: {cpu: 50m, memory: 192Mi}
            limits: {memory: 448Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/pending-bot, readOnly: true}
            # The Kubernetes client unpacks a kubeconfig's certificates here.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: pending-bot-config
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pending-bot
spec:
  maxUnavailable: 1
  # A Slack outage makes both replicas unready, which must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: pending-bot
