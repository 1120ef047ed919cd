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
    url = "https://kubernetes.default.svc"
    ca_file = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
    token = { file = "/var/run/secrets/kubernetes.io/serviceaccount/token" }
    {{- .Values.central.settings | nindent 4 }}
