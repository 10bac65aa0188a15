{{/* The age in seconds at which the last drill no longer counts. Drills are paced by their CPU, and so may come late. */}}
{{- define "podspread.drillStaleAfter" -}}
{{- $interval := dig "drill" "interval" "5m" (include "podspread.config" . | fromYaml).reconciler -}}
{{- add (mul 2 (include "podspread.seconds" $interval)) 900 -}}
{{- end -}}

{{/*
files/alerts-drills.yaml, with its words in capitals filled in.

FOUND(SERIES) is what a fresh drill reports. While no leader has finished one, it is what the last 15 minutes had, so a
change of leader resets no alert. THREE_DRILLS is longer than two drills' findings last, and than one's can, however
late the next is. So a rollout raises nothing.
*/}}
{{- define "podspread.drillAlerts" -}}
{{- $stale := include "podspread.drillStaleAfter" . -}}
{{- $fresh := printf "${1} and on (cluster, job) (time() - podspread_drill_timestamp_seconds < %s)" $stale -}}
{{- $held := "last_over_time(${1}[15m]) unless on (cluster, job) (podspread_drill_timestamp_seconds > 0)" -}}
{{- $text := .Files.Get "files/alerts-drills.yaml"
  | replace "UNLESS_SINGLE_DOMAIN" `unless on (cluster, loss) (FOUND(podspread_drill_losses{loss!="spot"}) == 1)`
  | replace "THREE_DRILLS" (printf "%ds" (add $stale 300))
  | replace "LATE_SECONDS" (sub $stale 600 | toString) -}}
{{- regexReplaceAll `FOUND\(([^)]+)\)` $text (printf "((%s) or (%s))" $fresh $held) -}}
{{- end -}}
