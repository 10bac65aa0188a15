{{- /*
A post-delete hook, because running replicas would heal whatever it removed before. By then the release's accounts are
gone, so it brings its own, which Helm deletes in turn.
*/}}

{{- /* The Secrets that were made for this release. An existingSecret is the user's. */}}
{{- define "podspread.cleanup.secrets" }}
{{- if ne .Values.certs.mode "existingSecret" }}
- {{ include "podspread.secretName" . | quote }}
{{- end }}
{{- if and (eq .Values.certs.mode "certManager") (not .Values.certs.issuerRef) }}
- {{ include "podspread.fullname" . }}-ca
{{- end }}
{{- end }}

{{- /* A release that has only ever observed has left nothing on pods. An upgraded one may have had another mode. */}}
{{- define "podspread.cleanup.writesPods" }}
{{- if or .Release.IsUpgrade (ne (include "podspread.config" . | fromYaml).mode "observe") }}true{{ end }}
{{- end }}

{{- define "podspread.cleanup.clusterRules" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ include "podspread.fullname" . }}]
  verbs: [get, delete]
- {apiGroups: [""], resources: [pods], verbs: [get, list]}
{{- include "podspread.reportRules" (list . "get" "list" "delete") }}
{{- if include "podspread.cleanup.writesPods" . }}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [apps], resources: [replicasets], verbs: [get]}
{{- include "podspread.ownerReferenceRules" (list . "replicasets") }}
{{- end }}
{{- end }}

{{- define "podspread.cleanup.namespaceRules" }}
{{- $name := include "podspread.fullname" . }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-state, {{ $name }}-history], verbs: [get, delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, delete]}
{{- with include "podspread.cleanup.secrets" . | fromYamlArray }}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get, delete]}
{{- end }}
{{- end }}

{{- if (.Values.cleanup).enabled }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- include "podspread.account" (dict "root" . "component" "cleanup" "annotations" $hook
  "cluster" (include "podspread.cleanup.clusterRules" .)
  "namespace" (include "podspread.cleanup.namespaceRules" .)) }}
{{- if include "podspread.cleanup.writesPods" . }}
{{- include "podspread.podPolicies" (dict "root" . "component" "cleanup" "annotations" $hook) }}
{{- end }}
---
{{- $secrets := list }}
{{- range include "podspread.cleanup.secrets" . | fromYamlArray }}
  {{- $secrets = concat $secrets (list "--cert-secret" .) }}
{{- end }}
{{ include "podspread.cleanupJob" (dict "root" . "name" "cleanup" "account" "cleanup" "hook" $hook
  "args" ($secrets | default (list "--keep-secret"))) }}
{{- end }}
