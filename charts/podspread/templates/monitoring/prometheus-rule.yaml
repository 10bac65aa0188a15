{{- if (.Values.prometheusRule).enabled }}
{{- /* A certificate is renewed with a third of its life left. Half of that later, renewal is overdue. */}}
{{- $overdue := min (div (include "podspread.seconds" .Values.certs.lifetime) 6) (include "podspread.seconds" "168h") }}
{{- $alerts := .Files.Get "files/alerts-webhook.yaml" | replace "OVERDUE_SECONDS" (toString $overdue) | fromYamlArray }}
{{- $reconcilerAlerts := .Files.Get "files/alerts-reconciler.yaml" | fromYamlArray }}
{{- $drillAlerts := include "podspread.drillAlerts" . | fromYamlArray }}
{{- $disabled := .Values.prometheusRule.disabled | default list }}
{{- $known := list }}
{{- range concat $alerts $reconcilerAlerts $drillAlerts }}
  {{- $known = append $known .alert }}
{{- end }}
{{- range $disabled }}
  {{- if not (has . $known) }}
    {{- fail (printf "prometheusRule.disabled: there is no alert %s; choose from %s" . (join ", " $known)) }}
  {{- end }}
{{- end }}
{{- $reconciler := (include "podspread.config" . | fromYaml).reconciler }}
{{- if $reconciler.enabled }}
  {{- $alerts = concat $alerts $reconcilerAlerts (dig "drill" "enabled" true $reconciler | ternary $drillAlerts list) }}
{{- end }}
{{- $runbooks := .Values.prometheusRule.runbookUrl | default "docs/reference/runbooks.md" }}
{{- $rules := list }}
{{- range $alerts }}
  {{- if not (has .alert $disabled) }}
    {{- $_ := set .annotations "runbook_url" (printf "%s#%s" $runbooks (lower .alert)) }}
    {{- $rules = append $rules . }}
  {{- end }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "podspread.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "podspread.labelsWith" (list . "monitoring" .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    - name: podspread
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
