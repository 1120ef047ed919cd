apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "heeler.labels" . | nindent 4 }}
data:
  node.toml: |
    {{- include "heeler.settings" . | nindent 4 }}
    {{- .Values.node.settings | nindent 4 }}
  central.toml: |
    {{- include "heeler.settings" . | nindent 4 }}
    [collect.kubernetes]
    {{- include "heeler.inCluster" . | nindent 4 }}
    {{- if .Values.central.jobOutput }}
    job_output = true
    {{- end }}
    {{- .Values.central.settings | nindent 4 }}
  {{- if .Values.service.enabled }}
  service.toml: |
    {{- include "heeler.serviceSettings" . | nindent 4 }}
  {{- end }}
