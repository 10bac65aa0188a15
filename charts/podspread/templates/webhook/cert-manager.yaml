{{- $name := include "podspread.fullname" . }}
{{- $certs := .Values.certs }}
{{- $labels := include "podspread.labels" (list . "webhook") }}
{{- if eq $certs.mode "certManager" -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  secretName: {{ include "podspread.secretName" . | quote }}
  # An uninstall deletes only the Secrets that have this label.
  secretTemplate: {labels: {app.kubernetes.io/managed-by: podspread}}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  duration: {{ $certs.lifetime }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- $certs.issuerRef | default (dict "kind" "Issuer" "name" (print $name "-ca")) | toYaml | nindent 4 }}
{{- if not $certs.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  secretName: {{ $name }}-ca
  secretTemplate: {labels: {app.kubernetes.io/managed-by: podspread}}
  isCA: true
  commonName: {{ $name }}-ca
  duration: {{ $certs.caLifetime }}
  # A mounted Secret lags behind caBundle. With the same key, a renewed CA still vouches for the certificate in use.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-root
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
