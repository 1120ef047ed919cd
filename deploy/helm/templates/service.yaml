{{- if .Values.service.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-service
  labels: {{- include "heeler.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.service.replicas }}
  strategy: {type: Recreate}  # the owner leaves a snapshot before another release takes over
  selector:
    matchLabels: {{- include "heeler.labels" . | nindent 6 }}
      app.kubernetes.io/component: service
  template:
    metadata:
      labels: {{- include "heeler.labels" . | nindent 8 }}
        app.kubernetes.io/component: service
      annotations:
        checksum/settings: {{ include "heeler.serviceSettings" . | sha256sum | quote }}
    spec:
      {{- if .Values.act.enabled }}
      serviceAccountName: {{ .Release.Name }}-act
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.service.nodeSelector }}
      tolerations: {{ toJson .Values.service.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: run
          image: {{ include "heeler.image" . }}
          args: [run, --config, /etc/heeler/service.toml]
          workingDir: /work
          env: [{name: XDG_STATE_HOME, value: /tmp}]  # for the token that it makes when it is given none
          resources: {{ toJson .Values.service.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/heeler, readOnly: true}
            - {name: views, mountPath: /tmp}
            - {name: evidence, mountPath: /work}
            {{- if .Values.service.secret }}
            - {name: secret, mountPath: /run/secrets/heeler, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ .Release.Name | quote }}}}
        - {name: views, emptyDir: {}}
        {{- with .Values.service.evidenceClaim }}
        - {name: evidence, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- else }}
        - {name: evidence, emptyDir: {}}
        {{- end }}
        {{- with .Values.service.secret }}
        - {name: secret, secret: {secretName: {{ quote . }}}}
        {{- end }}
{{- end }}
