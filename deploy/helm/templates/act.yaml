{{- if .Values.act.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-act
  labels: {{- include "heeler.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}-{{ .Release.Name }}-act
  labels: {{- include "heeler.labels" . | nindent 4 }}
# It may evict pods, which respects their disruption budgets, and may not delete them.
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To see whether a job has a retry left before its pods are evicted.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get]
  # To restrict one GPU, where DRA hands them out.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules]
    verbs: [list, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}-{{ .Release.Name }}-act
  labels: {{- include "heeler.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Namespace }}-{{ .Release.Name }}-act
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-act
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
