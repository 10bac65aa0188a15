{{- if (.Values.networkPolicy).enabled }}
{{- $policy := include "podspread.withoutNulls" .Values.networkPolicy | fromJson }}
{{- $name := include "podspread.fullname" . }}
{{- $peer := dict }}
{{- range list "webhook" "reconciler" }}
  {{- $_ := set $peer . (dict "podSelector" (dict "matchLabels" (include "podspread.selectorLabels" (list $ .) | fromYaml))) }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "podspread.labels" (list . "network") | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: podspread
      podspread.dev/installation: {{ $name | quote }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: https, protocol: TCP}]
      {{- with $policy.webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    # Before an eviction, the reconciler asks every webhook replica on this port whether it knows the move.
    # It also asks there which evictions they have seen.
    - ports: [{port: metrics, protocol: TCP}]
      from: {{ prepend ($policy.metricsFrom | default list) $peer.reconciler | toJson }}
  egress:
    {{- with $policy.apiServerTo }}
    - to: {{ toJson . }}
    - ports: [{port: {{ $.Values.webhook.metricsPort }}, protocol: TCP}]
      {{- /* A pod selector does not cover pods on the host's network. */}}
      {{- if not $.Values.webhook.hostNetwork }}
      to: [{{ toJson $peer.webhook }}]
      {{- end }}
    {{- else }}
    - {}
    {{- end }}
{{- end }}
