{{- define "podspread.reconciler.clusterRules" }}
{{- $mode := (include "podspread.config" . | fromYaml).mode }}
{{- $surge := include "podspread.surge" . | fromJson }}
- {apiGroups: [""], resources: [nodes, namespaces, pods, replicationcontrollers], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, volumeattachments], verbs: [list, watch]}
- apiGroups: [resource.k8s.io]
  resources: [resourceslices, deviceclasses, resourceclaims, resourceclaimtemplates, devicetaintrules]
  verbs: [list, watch]
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [""], resources: [services, resourcequotas], verbs: [list, watch]}
{{- include "podspread.reportRules" (list . "get" "list" "delete") }}
{{- if include "podspread.writesReports" . }}
{{- include "podspread.reportRules" (list . "create" "patch" "update") }}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ include "podspread.fullname" . }}-report-reader], verbs: [get]}
{{- end }}
{{- if $surge.planned }}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
{{- end }}
{{- if dig "drill" "enabled" true (include "podspread.config" . | fromYaml).reconciler }}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [list, watch]
{{- end }}
{{- if $surge.requestsRoom }}
- {apiGroups: [""], resources: [events], verbs: [list]}
{{- end }}
{{- if include "podspread.reconcilerPutsBack" . }}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- include "podspread.ownerReferenceRules" ($surge.performed | empty | ternary (list . "replicasets") (list . "replicasets" "deployments")) }}
{{- end }}
{{- if eq $mode "enforce" }}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
{{- end }}
{{- end }}

{{- define "podspread.reconciler.namespaceRules" }}
{{- $name := include "podspread.fullname" . }}
# Creating by server-side apply is what lets `create` be held to a name.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ $name }}-state]
  verbs: [get, list, watch, create, patch, update]
{{- if eq (include "podspread.config" . | fromYaml).mode "enforce" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-history], verbs: [get, create, patch]}
{{- end }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $name }}]
  verbs: [get, list, watch, create, patch, update]
{{- end }}

{{- $config := include "podspread.config" . | fromYaml }}
{{- $surges := (include "podspread.surge" . | fromJson).performed | default false }}
{{- if $config.reconciler.enabled }}
{{- /* The next upgrade looks for this annotation; see put-back.yaml. */}}
{{- $annotations := $surges | ternary (dict "podspread.dev/surges" "true") dict }}
{{- include "podspread.account" (dict "root" . "component" "reconciler" "annotations" $annotations
  "cluster" (include "podspread.reconciler.clusterRules" .)
  "namespace" (include "podspread.reconciler.namespaceRules" .)) }}
{{- if include "podspread.hasAdmissionPolicies" . }}
---
{{ include "podspread.admissionPolicy" (dict "root" . "component" "reconciler" "subject" "reports" "spec" (include "podspread.reportWrites" .)) }}
{{- end }}
{{- if include "podspread.reconcilerPutsBack" . }}
{{- include "podspread.podPolicies" (dict "root" . "component" "reconciler" "takesOut" $surges "onlyPutsBack" (eq $config.mode "observe")) }}
{{- end }}
{{- end }}
