apiVersion: v2
name: podspread
description: Keeps Kubernetes replicas apart, with spread rules at admission and moves only when they help.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [topology-spread, anti-affinity, scheduling, admission-webhook]
annotations:
  artifacthub.io/license: Apache-2.0
