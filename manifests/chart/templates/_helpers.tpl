{{- define "pending-bot.name" -}}
{{- $usual := ternary .Release.Name (printf "%s-pending-bot" .Release.Name) (contains "pending-bot" .Release.Name) -}}
{{- .Values.fullnameOverride | default $usual | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{/* For what other namespaces see, so that releases of one name in two of them do not clash. */}}
{{- define "pending-bot.globalName" -}}
{{- list (include "pending-bot.name" .) .Release.Namespace | uniq | join "." -}}
{{- end -}}

{{- define "pending-bot.selectorLabels" -}}
app.kubernetes.io/name: pending-bot
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "pending-bot.labels" -}}
{{ include "pending-bot.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* It ends with the labels, so that a template can add more. */}}
{{- define "pending-bot.metadata" -}}
name: {{ include "pending-bot.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "pending-bot.labels" . | nindent 2 }}
{{- end -}}

{{- define "pending-bot.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "pending-bot.name" .) -}}
{{- else -}}
{{- required "With serviceAccount.create off, set serviceAccount.name." .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "pending-bot.createsPriorityClass" -}}
{{- if and .Values.priorityClass.create (not .Values.namespaced) }}true{{ end -}}
{{- end -}}

{{- define "pending-bot.priorityClass" -}}
{{- $own := include "pending-bot.createsPriorityClass" . | empty | ternary "" (include "pending-bot.globalName" .) -}}
{{- .Values.priorityClass.name | default $own -}}
{{- end -}}

{{- define "pending-bot.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- range $key := list "channel" "routes" "access" "clusters" "namespaces" -}}
{{- with get $.Values $key }}{{ $_ := set $config $key . }}{{ end -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}

{{- define "pending-bot.tokens" -}}
{{- $slack := .Values.slack -}}
{{- if not $slack.existingSecret -}}
SLACK_BOT_TOKEN: {{ required "Set slack.existingSecret, or slack.botToken." $slack.botToken | b64enc }}
{{- if .Values.http.enabled }}
SLACK_SIGNING_SECRET: {{ required "HTTP mode needs slack.signingSecret." $slack.signingSecret | b64enc }}
{{- else }}
SLACK_APP_TOKEN: {{ required "Set slack.appToken, or http.enabled and slack.signingSecret." $slack.appToken | b64enc }}
{{- end -}}
{{- end -}}
{{- end -}}
