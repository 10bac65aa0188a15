{{- $name := include "podspread.fullname" . }}
{{- $component := list . "reconciler" }}
{{- if (include "podspread.config" . | fromYaml).reconciler.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-reconciler
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "podspread.labels" $component | nindent 4 }}
spec:
  replicas: {{ .Values.reconciler.replicas }}
  revisionHistoryLimit: 3
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "podspread.selectorLabels" $component | nindent 6 }}
  template:
    metadata:
      {{- include "podspread.podMetadata" $component | nindent 6 }}
    spec:
      {{- include "podspread.podSettings" $component | nindent 6 }}
      {{- include "podspread.spread" $component | nindent 6 }}
      # A leader first finishes any surge that its successor would have no right to undo.
      terminationGracePeriodSeconds: 120
      containers:
        - {{ include "podspread.container" $component | indent 10 | trim }}
          args:
            - reconcile
            - --config
            - /etc/podspread/config/config.yaml
            - --namespace
            - {{ .Release.Namespace | quote }}
            - --name
            - {{ $name | quote }}
            - --metrics-port
            - "8080"
          ports:
            - {name: metrics, containerPort: 8080}
          {{- include "podspread.probes" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/podspread/config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "podspread.configName" . }}}
{{- end }}
