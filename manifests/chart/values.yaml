image:
  repository: ""  # Required: where you pushed the image.
  tag: ""  # The chart's appVersion, if empty.
  digest: ""  # Such as sha256:…, in place of the tag.
  pullPolicy: IfNotPresent
imagePullSecrets: []

slack:
  # A Secret with SLACK_BOT_TOKEN, and SLACK_APP_TOKEN or SLACK_SIGNING_SECRET.
  existingSecret: ""
  # In place of it. Helm keeps these in every revision of the release.
  botToken: ""
  appToken: ""  # For Socket Mode.
  signingSecret: ""  # For HTTP mode.

# These five make up the config file, which docs/configuration.md describes.
channel: ""  # Without one, the bot only answers commands.
routes: []
access: []
clusters: []  # Each has a name, and may have a context, a kubectl_context and namespaces.
config: {}  # Any other setting by its short name, such as grace, cluster_name or kubectl_context.

# For a team without cluster-wide rights: nothing outside `namespaces` is created or read.
namespaced: false
namespaces: []  # The release's own, if empty.

# Slack calls the bot over HTTPS, in place of Socket Mode.
http:
  enabled: false
  ingress:
    host: ""  # Without one there is only a Service.
    className: ""
    tlsSecret: ""
    annotations: {}

# A Secret that holds a kubeconfig, with the contexts that `clusters` names.
kubeconfig:
  existingSecret: ""
  key: config

proxy:
  url: ""  # For Slack and other clusters. The bot's own API server is reached directly.
  noProxy: []

# A ConfigMap with a CA to trust beside the public ones, such as a proxy's.
extraCa:
  existingConfigMap: ""
  key: ca.crt

# So that the shortage which the bot should report does not preempt it.
priorityClass:
  create: true  # Never in a namespaced install.
  name: ""  # With `create: false` or `namespaced`, an existing class.
  value: 1000000000  # The highest that Kubernetes allows outside its own classes.
  preemptionPolicy: Never  # The bot goes first in the queue, but evicts nobody.

podDisruptionBudget:
  enabled: true

# The first two need the Prometheus Operator's CRDs. Give them the labels that yours selects.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
  alertLabels:
    severity: warning
  selector: ""  # Matchers for the bot's series, such as job="bot". The PodMonitor's, if empty.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

serviceAccount:
  create: true
  name: ""
  annotations: {}
rbac:
  create: true
  extraRules: []  # Added to the reader's role.

replicas: 2
# From the figures in docs/performance.md.
resources:
  requests: {cpu: 50m, memory: 192Mi}
  limits: {memory: 448Mi}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []  # One replica to a node, if empty.
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
fullnameOverride: ""
