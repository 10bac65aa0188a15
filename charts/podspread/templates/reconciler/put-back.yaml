{{- /*
An upgrade after which no reconciler could put a surged pod back does that first. The hook runs under the reconciler's
account, which has the right until the hook has ended.
*/}}
{{- if and .Release.IsUpgrade (not (include "podspread.reconcilerPutsBack" .)) }}
{{- $account := lookup "v1" "ServiceAccount" .Release.Namespace (printf "%s-reconciler" (include "podspread.fullname" .)) }}
{{- if dig "metadata" "annotations" "podspread.dev/surges" "" $account }}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- include "podspread.cleanupJob" (dict "root" . "name" "put-back" "account" "reconciler" "hook" $hook "args" (list "--surges-only")) }}
{{- end }}
{{- end }}
