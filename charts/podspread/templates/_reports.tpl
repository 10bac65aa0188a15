{{/* The rights to the report in each namespace. It has the release's full name. */}}

{{/* Not empty if the reconciler writes reports. */}}
{{- define "podspread.writesReports" -}}
{{- $reconciler := (include "podspread.config" . | fromYaml).reconciler -}}
{{- if and $reconciler.enabled (dig "drill" "enabled" true $reconciler) (dig "drill" "reports" true $reconciler) }}true{{ end -}}
{{- end -}}

{{/* For both kinds, as either CRD may be installed later. Takes (list $ VERB...). */}}
{{- define "podspread.reportRules" }}
{{- $name := include "podspread.fullname" (first .) }}
{{- $verbs := rest . | toJson }}
- {apiGroups: [openreports.io], resources: [reports], resourceNames: [{{ quote $name }}], verbs: {{ $verbs }}}
- {apiGroups: [wgpolicyk8s.io], resources: [policyreports], resourceNames: [{{ quote $name }}], verbs: {{ $verbs }}}
{{- end }}

{{/* What the reconciler's account may write, as the spec of an admission policy. Takes $. */}}
{{- define "podspread.reportWrites" -}}
{{- $name := include "podspread.fullname" . -}}
matchConstraints:
  resourceRules:
    - {operations: [CREATE, UPDATE, DELETE], apiGroups: [openreports.io], apiVersions: ["*"], resources: [reports]}
    - {operations: [CREATE, UPDATE, DELETE], apiGroups: [wgpolicyk8s.io], apiVersions: ["*"], resources: [policyreports]}
validations:
  - message: podspread may write only a report that has its release's labels
    expression: >-
      [dyn(object), dyn(oldObject)].all(it, it == null ||
      (it.metadata.?labels[?"app.kubernetes.io/managed-by"].orValue("") == "podspread" &&
      it.metadata.?labels[?"podspread.dev/installation"].orValue("") == {{ quote $name }}))
  - message: podspread may write nothing in a report but a summary, and results whose source is podspread
    expression: >-
      object == null || (dyn(object).all(field, field in ["apiVersion", "kind", "metadata", "summary", "results"]) &&
      dyn(object).?results.orValue([]).all(it, it.?source.orValue("") == "podspread"))
  {{- range list "finalizers" "ownerReferences" }}
  - message: podspread may not change a report's {{ . }}
    expression: >-
      object == null || oldObject == null || dyn(object).metadata.?{{ . }}.orValue([]) == dyn(oldObject).metadata.?{{ . }}.orValue([])
  {{- end }}
  - message: podspread may create a report only with no finalizer, and with its readers' ClusterRole as the owner
    expression: >-
      oldObject != null || (!has(dyn(object).metadata.finalizers) && size(dyn(object).metadata.?ownerReferences.orValue([])) == 1 &&
      dyn(object).metadata.ownerReferences.all(it, it.kind == "ClusterRole" && it.name == "{{ $name }}-report-reader" &&
      !has(it.blockOwnerDeletion)))
{{- end -}}
