{{- if (.Values.grafanaDashboard).enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "podspread.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "podspread.labelsWith" (list . "monitoring" .Values.grafanaDashboard.labels) | nindent 4 }}
  {{- with include "podspread.withoutNulls" (.Values.grafanaDashboard.annotations | default dict) | fromJson }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  podspread.json: |
    {{- .Files.Get "files/dashboard.json" | replace `"query": "1500"` (printf `"query": "%s"` (include "podspread.drillStaleAfter" .)) | trim | nindent 4 }}
{{- end }}
