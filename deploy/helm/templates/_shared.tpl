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

{{- define "heeler.image" -}}
{{ required "Set image to one built from compose/Dockerfile" .Values.image | quote }}
{{- end }}
