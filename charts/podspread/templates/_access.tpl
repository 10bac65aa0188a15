{{/*
A component's account, with a ClusterRole and a Role bound to it. docs/reference/security.md gives each rule's reason.
Takes (dict "root" $ "component" NAME "cluster" RULES "namespace" RULES), and optionally "annotations".
*/}}
{{- define "podspread.account" -}}
{{- $name := printf "%s-%s" (include "podspread.fullname" .root) .component }}
{{- $namespace := .root.Release.Namespace }}
{{- $clusterWide := dict "name" $name "labels" (include "podspread.labels" (list .root .component) | fromYaml) }}
{{- with .annotations }}
  {{- $_ := set $clusterWide "annotations" . }}
{{- end }}
{{- $namespaced := merge (dict "namespace" $namespace) $clusterWide -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $namespaced | nindent 2 }}
automountServiceAccountToken: false
{{- range $kind, $rules := dict "ClusterRole" .cluster "Role" .namespace }}
{{- $metadata := eq $kind "Role" | ternary $namespaced $clusterWide }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- trim $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $namespace }}}
{{- end }}
{{- end -}}

{{/* CEL: whether two objects are the same but for some fields. Takes (list NEW OLD FIELD...). */}}
{{- define "podspread.cel.sameBut" -}}
{{- $new := printf "dyn(%s)" (index . 0) -}}
{{- $old := printf "dyn(%s)" (index . 1) -}}
{{- $free := slice . 2 | toJson -}}
{{ $new }}.all(f, f in {{ $free }} || (f in {{ $old }} && {{ $new }}[f] == {{ $old }}[f])) && {{ $old }}.all(f, f in {{ $free }} || f in {{ $new }})
{{- end -}}

{{/* Not empty if the release gets ValidatingAdmissionPolicies. */}}
{{- define "podspread.hasAdmissionPolicies" -}}
{{- if and (.Values.admissionPolicy).enabled (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end -}}
{{- end -}}

{{/*
Not empty if the release has a reconciler that may put a surged pod back. Under `observe` that takes an admission
policy, since RBAC alone would let it change anything in a pod.
*/}}
{{- define "podspread.reconcilerPutsBack" -}}
{{- $config := include "podspread.config" . | fromYaml -}}
{{- if and $config.reconciler.enabled (or (ne $config.mode "observe") (include "podspread.hasAdmissionPolicies" .)) }}true{{ end -}}
{{- end -}}

{{/* Not empty if the API server checks who may change a pod's owner, as OpenShift's always does. */}}
{{- define "podspread.needsOwnerReferenceRights" -}}
{{- $chosen := .Values.ownerReferenceRights -}}
{{- if kindIs "bool" $chosen | ternary $chosen (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}true{{ end -}}
{{- end -}}

{{/* What that check asks of an account that hands pods to these kinds. Takes (list $ RESOURCE...). */}}
{{- define "podspread.ownerReferenceRules" }}
{{- if include "podspread.needsOwnerReferenceRights" (first .) }}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
{{- range rest . }}
- {apiGroups: [apps], resources: [{{ . }}/finalizers], verbs: [update]}
{{- end }}
{{- end }}
{{- end }}

{{/*
A ValidatingAdmissionPolicy on one component's account, with its binding.
Takes (dict "root" $ "component" NAME "subject" WORD "spec" YAML), and optionally "annotations".
*/}}
{{- define "podspread.admissionPolicy" -}}
{{- $name := printf "%s-%s-%s" (include "podspread.fullname" .root) .component .subject }}
{{- $metadata := dict "name" $name "labels" (include "podspread.labels" (list .root .component) | fromYaml) }}
{{- with .annotations }}
  {{- $_ := set $metadata "annotations" . }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: ours
      expression: request.userInfo.username == {{ include "podspread.username" (list .root .component) | quote }}
  {{- trim .spec | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end -}}

{{/*
The admission policies on an account that may patch pods.
Takes (dict "root" $ "component" NAME), and optionally "annotations" and the flags of podspread.podWrites.
*/}}
{{- define "podspread.podPolicies" -}}
{{- if include "podspread.hasAdmissionPolicies" .root }}
---
{{ include "podspread.admissionPolicy" (merge (dict "subject" "pods" "spec" (include "podspread.podWrites" .)) .) }}
{{- if include "podspread.needsOwnerReferenceRights" .root }}
---
{{ include "podspread.admissionPolicy" (merge (dict "subject" "deletes" "spec" (include "podspread.noPodDeletes" .)) .) }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The check of owners only asks whether the account may delete the pod. An eviction is no DELETE to admission. */}}
{{- define "podspread.noPodDeletes" -}}
matchConstraints:
  resourceRules:
    - {operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
validations:
  - message: podspread may not delete a pod
    expression: "false"
{{- end -}}

{{/*
CEL: whether two versions of a pod are the same pod inside its ReplicaSet and outside it. A Deployment names its
ReplicaSets DEPLOYMENT-HASH. CEL cannot look an owner up, so the uid goes unchecked. Takes (list INSIDE OUTSIDE),
each "old" or "new".
*/}}
{{- define "podspread.cel.insideAndOutside" -}}
{{- $in := print "variables." (first .) -}}
{{- $out := print "variables." (last .) -}}
({{ $in }}Controller.kind == "ReplicaSet" && {{ $out }}Controller.kind == "Deployment" &&
{{- "" }} {{ $in }}Controller.name == {{ $out }}Controller.name + "-" + {{ $in }}Hash && {{ $out }}Hash == {{ $in }}Hash + "-leaving")
{{- end -}}

{{/*
What an account of ours may change in a pod. Each test names what is free, so a new Kubernetes field is not.
It may always put a pod back in its ReplicaSet, since an earlier revision of the release may have taken one out.
Takes a dict with two optional flags: "takesOut", and "onlyPutsBack".
*/}}
{{- define "podspread.podWrites" -}}
{{- $metadata := list "annotations" "labels" "ownerReferences" "generation" "managedFields" "resourceVersion" -}}
{{- $annotations := list "podspread.dev/leaving" "podspread.dev/touched" "podspread.dev/deletion-cost" "controller.kubernetes.io/pod-deletion-cost"
  "cluster-autoscaler.kubernetes.io/is-daemonset-pod" "cluster-autoscaler.kubernetes.io/daemonset-pod" -}}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
matchConstraints:
  resourceRules:
    - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status]}
variables:
  {{- range $age, $pod := dict "new" "object" "old" "oldObject" }}
  - name: {{ $age }}Annotations
    expression: 'has({{ $pod }}.metadata.annotations) ? dyn({{ $pod }}.metadata.annotations) : dyn({})'
  - name: {{ $age }}Gates
    expression: 'has({{ $pod }}.spec.schedulingGates) ? dyn({{ $pod }}.spec.schedulingGates.map(gate, gate.name)) : dyn([])'
  - name: {{ $age }}Affinity
    expression: 'has({{ $pod }}.spec.affinity) ? dyn({{ $pod }}.spec.affinity) : dyn({})'
  - name: {{ $age }}NodeAffinity
    expression: '"nodeAffinity" in variables.{{ $age }}Affinity ? variables.{{ $age }}Affinity.nodeAffinity : dyn({})'
  - name: {{ $age }}Labels
    expression: 'has({{ $pod }}.metadata.labels) ? dyn({{ $pod }}.metadata.labels) : dyn({})'
  - name: {{ $age }}Hash
    expression: '"pod-template-hash" in variables.{{ $age }}Labels ? string(variables.{{ $age }}Labels["pod-template-hash"]) : ""'
  - name: {{ $age }}Owners
    expression: 'has({{ $pod }}.metadata.ownerReferences) ? dyn({{ $pod }}.metadata.ownerReferences) : dyn([])'
  - name: {{ $age }}OtherOwners
    expression: 'variables.{{ $age }}Owners.filter(owner, !has(owner.controller) || !owner.controller)'
  - name: {{ $age }}Controller
    expression: 'dyn((variables.{{ $age }}Owners.filter(owner, has(owner.controller) && owner.controller) + [dyn({"kind": ""})])[0])'
  {{- end }}
validations:
  {{- if .onlyPutsBack }}
  - message: podspread may do nothing to a pod under mode observe but put it back in its ReplicaSet
    expression: >-
      variables.oldHash == variables.newHash + "-leaving" && object.spec == oldObject.spec &&
      {{ include "podspread.cel.sameBut" (list "variables.newAnnotations" "variables.oldAnnotations" "podspread.dev/leaving") }}
  {{- end }}
  - message: podspread may change nothing in a pod's metadata but annotations, labels and owners
    expression: {{ include "podspread.cel.sameBut" (concat (list "object.metadata" "oldObject.metadata") $metadata) | squote }}
  - message: podspread may change no label but pod-template-hash
    expression: {{ include "podspread.cel.sameBut" (list "variables.newLabels" "variables.oldLabels" "pod-template-hash") | squote }}
  - message: podspread may change no owner but the controller
    expression: variables.newOtherOwners == variables.oldOtherOwners
  - message: podspread may change a pod's hash and controller only to {{ if .takesOut }}hand it to its own Deployment, or to {{ end }}put it back in its ReplicaSet
    expression: >-
      (variables.newLabels == variables.oldLabels && variables.newOwners == variables.oldOwners) ||
      {{- /* The Deployment was deleted with --cascade=orphan while the pod was out. */}}
      (variables.oldController.kind == "" && variables.oldHash == variables.newHash + "-leaving" &&
      variables.newController.kind == "ReplicaSet" && variables.newController.apiVersion == "apps/v1" &&
      variables.newController.name.endsWith("-" + variables.newHash) && !has(variables.newController.blockOwnerDeletion)) ||
      (({{ include "podspread.cel.insideAndOutside" (list "new" "old") }}
      {{- if .takesOut }} ||
      {{ include "podspread.cel.insideAndOutside" (list "old" "new") }}
      {{- end }}) &&
      variables.oldController.apiVersion == "apps/v1" &&
      {{ include "podspread.cel.sameBut" (list "variables.newController" "variables.oldController" "kind" "name" "uid") }})
  - message: podspread may change only its own annotations, the daemon marks and the deletion cost
    expression: {{ include "podspread.cel.sameBut" (concat (list "variables.newAnnotations" "variables.oldAnnotations") $annotations) | squote }}
  - message: podspread may change nothing in a pod's spec but scheduling gates and node affinity
    expression: {{ include "podspread.cel.sameBut" (list "object.spec" "oldObject.spec" "schedulingGates" "affinity") | squote }}
  - message: podspread may lift only its own scheduling gates
    expression: 'variables.oldGates.all(gate, gate in variables.newGates || gate in ["podspread.dev/steering", "podspread.dev/affinity"])'
  # The API server itself keeps pod affinity as it is, and lets required node affinity only narrow.
  - message: podspread may change only required node affinity, and only as it lifts its affinity gate
    expression: >-
      variables.newAffinity == variables.oldAffinity ||
      ("podspread.dev/affinity" in variables.oldGates && !("podspread.dev/affinity" in variables.newGates) &&
      {{ include "podspread.cel.sameBut" (list "variables.newNodeAffinity" "variables.oldNodeAffinity" $required) }})
  - message: podspread may change nothing in a pod's status but nominatedNodeName
    expression: {{ include "podspread.cel.sameBut" (list "object.status" "oldObject.status" "nominatedNodeName") | squote }}
{{- end -}}
