{{/* The program's configuration, as the values give it. */}}

{{/* Any value as JSON, less its nulls. Helm drops a null only where it meets a default, and not always then. */}}
{{- define "podspread.withoutNulls" -}}
{{- $parts := list -}}
{{- if kindIs "map" . -}}
  {{- range $key, $value := . -}}
    {{- if not (kindIs "invalid" $value) -}}
      {{- $parts = append $parts (printf "%s:%s" (toJson $key) (include "podspread.withoutNulls" $value)) -}}
    {{- end -}}
  {{- end -}}
  {{- printf "{%s}" (join "," $parts) -}}
{{- else if kindIs "slice" . -}}
  {{- range . -}}
    {{- $parts = append $parts (include "podspread.withoutNulls" .) -}}
  {{- end -}}
  {{- printf "[%s]" (join "," $parts) -}}
{{- else -}}
  {{- toJson . -}}
{{- end -}}
{{- end -}}

{{/* What the chart itself acts on is always spelled out, so that chart and program cannot assume different things. */}}
{{- define "podspread.config" -}}
{{- $values := include "podspread.withoutNulls" (pick .Values "mode" "policies" "antiAffinityNodeLimit" "spotNodes" "daemons" "reconciler") | fromJson -}}
{{- $daemons := $values.daemons | default dict -}}
{{- $reconciler := omit $values.reconciler "replicas" "resources" -}}
{{- $_ := set $values "mode" ($values.mode | default "enforce") -}}
{{- $_ := set $values "policies" ($values.policies | default dict) -}}
{{- $_ := set $values "daemons" (dict "ownerKinds" ($daemons.ownerKinds | default list) "match" ($daemons.match | default list)) -}}
{{- $_ := set $values "reconciler" (set $reconciler "enabled" (dig "enabled" true $reconciler)) -}}
{{- toYaml $values -}}
{{- end -}}

{{/* Named after its content: a change rolls the pods, and never reaches one that already runs. */}}
{{- define "podspread.configName" -}}
{{ include "podspread.fullname" . }}-config-{{ include "podspread.config" . | sha256sum | trunc 10 }}
{{- end -}}

{{/*
What the policies ask of surge, as a JSON object. `planned` is set if any has a surge method, `performed` if such a
policy is also enforced, `requestsRoom` if an enforced one has requestRoom, and `evacuates` if one has evacuate.
*/}}
{{- define "podspread.surge" -}}
{{- $config := include "podspread.config" . | fromYaml -}}
{{- $surge := dict -}}
{{- range $config.policies -}}
  {{- if ne (dig "rebalance" "method" "auto" .) "evict" -}}
    {{- $_ := set $surge "planned" true -}}
    {{- if and $config.reconciler.enabled (eq $config.mode "enforce") (eq (dig "mode" "enforce" .) "enforce") -}}
      {{- $_ := set $surge "performed" true -}}
      {{- if dig "rebalance" "evacuate" false . -}}
        {{- $_ := set $surge "evacuates" true -}}
      {{- end -}}
      {{- if dig "rebalance" "requestRoom" false . -}}
        {{- $_ := set $surge "requestsRoom" true -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $surge -}}
{{- end -}}

{{/* A duration such as 1h30m, in whole seconds. */}}
{{- define "podspread.seconds" -}}
{{- toDate "2006-01-02T15:04:05Z07:00" "1970-01-01T00:00:00Z" | mustDateModify . | unixEpoch -}}
{{- end -}}
