{{- define "heeler.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "heeler.settings" -}}
cluster = {{ .Values.cluster | quote }}

[kafka]
broker = {{ required "Set broker to kafka://HOST:PORT" .Values.broker | quote }}
{{ .Values.kafka }}
{{- end }}

{{- define "heeler.inCluster" -}}
url = "https://kubernetes.default.svc"
ca_file = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
token = { file = "/var/run/secrets/kubernetes.io/serviceaccount/token" }
{{- end }}

{{- define "heeler.serviceSettings" -}}
mode = {{ .Values.service.mode | quote }}
{{ include "heeler.settings" . }}
{{- if .Values.act.enabled }}
[act.kubernetes]
{{ include "heeler.inCluster" . }}
{{- end }}
{{ .Values.service.settings }}
{{- end }}

{{- define "heeler.image" -}}
{{ required "Set image to one built from compose/Dockerfile" .Values.image | quote }}
{{- end }}
