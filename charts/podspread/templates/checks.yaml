{{- /* Mistakes that span several values, which values.schema.json cannot see. Renders nothing. */}}
{{- $webhook := .Values.webhook }}
{{- $certs := .Values.certs }}

{{- if not (regexMatch "^[a-z]" (include "podspread.fullname" .)) }}
  {{- fail "fullnameOverride: it names a Service, so it must start with a letter" }}
{{- end }}
{{- if and $webhook.hostNetwork (eq (int $webhook.port) 10250) }}
  {{- fail "webhook.port: with webhook.hostNetwork, 10250 is taken by the kubelet; choose a free port, such as 10260" }}
{{- end }}
{{- if eq (int $webhook.port) (int $webhook.metricsPort) }}
  {{- fail "webhook.metricsPort: it is the same as webhook.port; choose another" }}
{{- end }}

{{- $lifetime := include "podspread.seconds" $certs.lifetime | int }}
{{- if and (eq $certs.mode "existingSecret") (not $certs.secretName) }}
  {{- fail "certs.secretName: mode existingSecret needs the name of a Secret with tls.crt, tls.key and ca.crt" }}
{{- end }}
{{- if and $certs.issuerRef (ne $certs.mode "certManager") }}
  {{- fail "certs.issuerRef: only mode certManager uses an issuer; set certs.mode, or remove this value" }}
{{- end }}
{{- if and (eq $certs.mode "selfManaged") (lt $lifetime 10) }}
  {{- fail "certs.lifetime: it must be at least 10s" }}
{{- end }}
{{- if and (eq $certs.mode "certManager") (lt $lifetime 3600) }}
  {{- fail "certs.lifetime: cert-manager issues nothing shorter than 1h" }}
{{- end }}
{{- if and (ne $certs.mode "existingSecret") (not $certs.issuerRef) (le (include "podspread.seconds" $certs.caLifetime | int) $lifetime) }}
  {{- fail "certs.caLifetime: it must be longer than certs.lifetime" }}
{{- end }}

{{- range $name, $policy := (include "podspread.config" . | fromYaml).policies }}
  {{- range list "requestRoom" "evacuate" }}
    {{- if and (dig "rebalance" . false $policy) (eq (dig "rebalance" "method" "auto" $policy) "evict") }}
      {{- fail (printf "policies.%s.rebalance.%s: it needs rebalance.method auto, surge or surgeOnly" $name .) }}
    {{- end }}
  {{- end }}
  {{- $seen := dict }}
  {{- range $entry, $rule := $policy.spread }}
    {{- if and $rule.domains (eq $rule.topologyKey "kubernetes.io/hostname") }}
      {{- fail (printf "policies.%s.spread.%s.domains: a node's name is not known before the node exists; list domains for another key" $name $entry) }}
    {{- end }}
    {{- if hasKey $seen $rule.topologyKey }}
      {{- fail (printf "policies.%s.spread.%s.topologyKey: entry %s already spreads over %s; keep one of them" $name $entry (get $seen $rule.topologyKey) $rule.topologyKey) }}
    {{- end }}
    {{- $_ := set $seen $rule.topologyKey $entry }}
  {{- end }}
{{- end }}
