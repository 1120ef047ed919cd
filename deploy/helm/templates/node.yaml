{{- if .Values.node.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-node
  labels: {{- include "heeler.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "heeler.labels" . | nindent 6 }}
      app.kubernetes.io/component: node
  template:
    metadata:
      labels: {{- include "heeler.labels" . | nindent 8 }}
        app.kubernetes.io/component: node
      annotations:
        checksum/settings: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.node.nodeSelector }}
      tolerations: {{ toJson .Values.node.tolerations }}
      containers:
        - name: collect
          image: {{ include "heeler.image" . }}
          args: [collect, --config, /etc/heeler/node.toml, --spool-dir, /spool, --node, $(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources: {{ toJson .Values.node.resources }}
          securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: settings, mountPath: /etc/heeler, readOnly: true}
            - {name: kmsg, mountPath: /dev/kmsg, readOnly: true}
            - {name: spool, mountPath: /spool}
            {{- if .Values.node.secret }}
            - {name: secret, mountPath: /run/secrets/heeler, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ .Release.Name | quote }}}}
        - {name: kmsg, hostPath: {path: /dev/kmsg, type: CharDevice}}
        - {name: spool, hostPath: {path: {{ .Values.node.spoolPath | quote }}, type: DirectoryOrCreate}}
        {{- with .Values.node.secret }}
        - {name: secret, secret: {secretName: {{ quote . }}}}
        {{- end }}
{{- end }}
