{{- /* Neither CRD comes with a role. This one opens no other tool's reports, which may list vulnerabilities.
It owns the reports, so they go when it does. */}}
{{- if include "podspread.writesReports" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "podspread.fullname" . }}-report-reader
  labels:
    {{- include "podspread.labels" (list . "teams") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  {{- include "podspread.reportRules" (list . "get" "list" "watch") | trim | nindent 2 }}
{{- end }}
