{{- if .Values.central.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-central
  labels: {{- include "heeler.labels" . | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}  # a spool has one collector at a time
  selector:
    matchLabels: {{- include "heeler.labels" . | nindent 6 }}
      app.kubernetes.io/component: central
  template:
    metadata:
      labels: {{- include "heeler.labels" . | nindent 8 }}
        app.kubernetes.io/component: central
      annotations:
        checksum/settings: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.central.nodeSelector }}
      tolerations: {{ toJson .Values.central.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: collect
          image: {{ include "heeler.image" . }}
          args: [collect, --config, /etc/heeler/central.toml, --spool-dir, /spool]
          resources: {{ toJson .Values.central.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/heeler, readOnly: true}
            - {name: spool, mountPath: /spool}
            {{- if .Values.central.secret }}
            - {name: secret, mountPath: /run/secrets/heeler, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ .Release.Name | quote }}}}
        {{- with .Values.central.spoolClaim }}
        - {name: spool, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- else }}
        - {name: spool, emptyDir: {}}
        {{- end }}
        {{- with .Values.central.secret }}
        - {name: secret, secret: {secretName: {{ quote . }}}}
        {{- end }}
{{- end }}
