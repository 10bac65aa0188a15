{{- /*
One entry for each way of being chosen, so that the API server sends no other pod.

No caBundle is rendered: the webhook or cainjector writes it, and a new entry is without one for a moment. So an
entry's name depends on its policy's name alone, and editing or adding a policy leaves every other pod's entry working.
*/}}
{{- $name := include "podspread.fullname" . }}
{{- $config := include "podspread.config" . | fromYaml }}
{{- $failurePolicy := eq $config.mode "observe" | ternary "Ignore" .Values.webhook.failurePolicy }}
{{- $byLabel := list }}
{{- range $policy, $settings := $config.policies }}
  {{- if not $settings.match }}
    {{- $byLabel = append $byLabel $policy }}
  {{- end }}
{{- end }}
{{- $undecided := dict "key" "podspread.dev/policy" "operator" "NotIn" "values" (prepend $byLabel "none") }}

{{- /* Takes (list $ PATH), or (list $ PATH TIMEOUT). */}}
{{- define "podspread.call" -}}
{{- $ := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: {{ append . $.Values.webhook.timeoutSeconds | rest | rest | first }}
clientConfig:
  service:
    name: {{ include "podspread.fullname" $ }}
    namespace: {{ $.Release.Namespace | quote }}
    port: {{ $.Values.service.port }}
    path: {{ index . 1 }}
{{- end }}

{{- define "podspread.callForPods" -}}
{{ include "podspread.call" . }}
reinvocationPolicy: IfNeeded
rules:
  - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
{{- end -}}

apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "podspread.labels" (list . "webhook") | nindent 4 }}
  annotations:
    # Without this, AKS hides kube-system from every entry.
    admissions.enforcer/disabled: "true"
    {{- if eq .Values.certs.mode "certManager" }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
    {{- end }}
webhooks:
  {{- with $byLabel }}
  - name: label.podspread.dev
    {{- include "podspread.callForPods" (list $ "/mutate") | nindent 4 }}
    failurePolicy: {{ $failurePolicy }}
    objectSelector:
      matchExpressions:
        - {key: podspread.dev/policy, operator: In, values: {{ toJson . }}}
  {{- end }}

  {{- range $policy, $settings := $config.policies }}
  {{- with $settings.match }}
  {{- $namespaces := list }}
  {{- range . }}
    {{- $namespaces = append $namespaces .namespace }}
  {{- end }}
  - name: {{ $policy }}.match.podspread.dev
    {{- include "podspread.callForPods" (list $ "/mutate") | nindent 4 }}
    failurePolicy: {{ $failurePolicy }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ uniq $namespaces | toJson }}}
    objectSelector:
      matchExpressions:
        - {{ toJson $undecided }}
    {{- if eq (len .) 1 }}
        {{- range include "podspread.requirements" ((first .).podSelector | default dict) | fromJsonArray }}
        - {{ toJson . }}
        {{- end }}
    {{- else }}
    # Selectors cannot say "or".
    matchConditions:
      - name: matched
        expression: {{ include "podspread.cel.match" . | squote }}
    {{- end }}
  {{- end }}
  {{- end }}

  {{- range $byLabel }}
  - name: {{ . }}.namespace.podspread.dev
    {{- include "podspread.callForPods" (list $ (print "/mutate/" .)) | nindent 4 }}
    failurePolicy: {{ $failurePolicy }}
    namespaceSelector:
      matchExpressions:
        - {key: podspread.dev/policy, operator: In, values: [{{ quote . }}]}
    objectSelector:
      matchExpressions:
        - {{ toJson $undecided }}
  {{- end }}

  {{- $daemons := list }}
  {{- with $config.daemons.ownerKinds }}
    {{- $daemons = append $daemons (include "podspread.cel.ownerKinds" .) }}
  {{- end }}
  {{- with $config.daemons.match }}
    {{- $daemons = append $daemons (include "podspread.cel.match" .) }}
  {{- end }}
  {{- with $daemons }}
  - name: daemons.podspread.dev
    {{- include "podspread.callForPods" (list $ "/mutate") | nindent 4 }}
    # A network agent must be able to start before the webhook can.
    failurePolicy: Ignore
    objectSelector:
      matchExpressions:
        - {key: podspread.dev/policy, operator: NotIn, values: [none]}
    matchConditions:
      - name: daemon
        expression: {{ join " || " . | squote }}
  {{- end }}
  {{- if (include "podspread.surge" . | fromJson).evacuates }}
  # Shows which of the cordoned nodes is being drained. The webhook allows every eviction, unchanged.
  # A drain asks again, so a missed call costs nothing, and the timeout is the shortest there is.
  - name: evictions.podspread.dev
    {{- include "podspread.call" (list . "/evictions" 1) | nindent 4 }}
    failurePolicy: Ignore
    reinvocationPolicy: Never
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], scope: Namespaced}
  {{- end }}
  # The reconciler's dry-run evictions, which show whether the API server reaches the webhook for a namespace.
  - name: probe.podspread.dev
    {{- include "podspread.call" (list . "/probe") | nindent 4 }}
    failurePolicy: Ignore
    reinvocationPolicy: Never
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: podspread.dev/probe, operator: Exists}
