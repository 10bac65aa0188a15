# Only the leader reports workloads. The ranges of 5m carry its series over a change of leader, which would restart a long `for`.

- alert: PodspreadDNSStacked
  expr: >-
    max by (namespace, kind, workload, topology_key) (max_over_time(podspread_workload_stacked{policy="dns"}[5m])) == 1
    unless on (namespace, kind, workload) max_over_time(podspread_workload_risk_accepted[5m])
  for: 30m
  labels: {severity: critical}
  annotations:
    summary: All replicas of cluster DNS share one {{ $labels.topology_key }}.
    description: Losing it takes {{ $labels.namespace }}/{{ $labels.workload }} down. `podspread plan -n {{ $labels.namespace }}` says why none has moved.

# Left out: workloads whose authors want them together or have allowed that much skew, and those that volumes hold in place.
- alert: PodspreadReplicasStacked
  expr: >-
    max by (namespace, kind, workload, topology_key) (max_over_time(podspread_workload_stacked{policy!="dns"}[5m])) == 1
    unless on (namespace, kind, workload) max_over_time(podspread_workload_blocked{reason=~"AuthorPrefers|VolumePinned"}[5m])
    unless on (namespace, kind, workload, topology_key) (max_over_time(podspread_workload_skew[5m]) <= max_over_time(podspread_workload_allowed_skew[5m]))
    unless on (namespace, kind, workload) max_over_time(podspread_workload_risk_accepted[5m])
  for: 1h
  labels: {severity: warning}
  annotations:
    summary: All replicas of {{ $labels.namespace }}/{{ $labels.workload }} share one {{ $labels.topology_key }}.
    description: Other domains exist. `podspread plan -n {{ $labels.namespace }}` says why none has moved.

- alert: PodspreadSkewNotRepaired
  expr: >-
    max by (namespace, kind, workload) (max_over_time(podspread_workload_repairable[5m])) == 1
    unless on (namespace, kind, workload) max_over_time(podspread_workload_blocked{reason=~"OutsideWindow|Paused"}[5m])
    unless on (namespace, kind, workload) max_over_time(podspread_workload_risk_accepted[5m])
  for: 2h
  labels: {severity: warning}
  annotations:
    summary: A move would help {{ $labels.namespace }}/{{ $labels.workload }}, and has been waiting for two hours.
    description: "`kubectl describe {{ $labels.kind }} {{ $labels.workload }} -n {{ $labels.namespace }}` shows what for."

# Where a move would help, PodspreadSkewNotRepaired tells of it.
- alert: PodspreadBelowFloor
  expr: >-
    max by (namespace, kind, workload) (max_over_time(podspread_workload_below_floor[5m])) > 0
    unless on (namespace, kind, workload) max_over_time(podspread_workload_repairable[5m])
    unless on (namespace, kind, workload) max_over_time(podspread_workload_blocked{reason="Paused"}[5m])
    unless on (namespace, kind, workload) max_over_time(podspread_workload_risk_accepted[5m])
  for: 1h
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.namespace }}/{{ $labels.workload }} has too few replicas off spot, and no move would help."
    description: "`podspread plan {{ $labels.namespace }}/{{ $labels.workload }}` says why, and what to do."

- alert: PodspreadMovesFailing
  expr: >-
    sum by (result) (increase(podspread_moves_total{result="failed"}[1h])) > 0
    or sum by (result) (increase(podspread_moves_total{result="missed"}[1h])) > 5
  labels: {severity: warning}
  annotations:
    summary: podspread evicted pods in the last hour, and the moves {{ $labels.result }}.
    description: A failed move has left a workload one replica short; a missed one landed without helping. The reconciler's log names them.

- alert: PodspreadMovesRolledBack
  expr: sum(increase(podspread_moves_total{result="rolled_back"}[1h])) > 3
  labels: {severity: info}
  annotations:
    summary: podspread has rolled back more than three moves in the last hour.
    description: No replica was lost, but those workloads stay where they were. Their MoveRolledBack Events say why.

- alert: PodspreadPodNotPutBack
  expr: max by (namespace, pod) (podspread_leaving_pod_overdue) == 1
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} is still outside its ReplicaSet, although its move has ended.
    description: It keeps running, and no rollout will replace it. The reconciler's log says what refuses it. `podspread cleanup --surges-only` puts it back with your own rights.

- alert: PodspreadMovesHalted
  expr: max(podspread_moves_halted) == 1
  labels: {severity: warning}
  annotations:
    summary: podspread has stopped all moves, after failures in three or more namespaces, or as it cannot read its state.
    description: After failures, new pods may be unable to start anywhere, and it tries again by itself. For a state that it cannot read, see the reconciler's log.

- alert: PodspreadWebhookUnreachable
  expr: count by (namespace) (podspread_workload_blocked{reason="WebhookUnreachable"}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: The API server does not reach podspread's webhook for namespace {{ $labels.namespace }}.
    description: Pods there get no rules, and none is moved. Check firewalls, NetworkPolicies and the entries' namespaceSelector.

- alert: PodspreadPauseLeftOn
  expr: max(max_over_time(podspread_paused[5m])) == 1
  for: 6h
  labels: {severity: warning}
  annotations:
    summary: podspread's emergency stop has been on for six hours.
    description: Nothing is rebalanced anywhere. Remove the annotation podspread.dev/paused from its namespace.

- alert: PodspreadWorkloadPauseLeftOn
  expr: >-
    max by (namespace, kind, workload) (max_over_time(podspread_workload_blocked{reason="Paused"}[5m])) == 1
    unless on () max(max_over_time(podspread_paused[5m])) == 1
    unless on (namespace, kind, workload) max_over_time(podspread_workload_risk_accepted[5m])
  for: 24h
  labels: {severity: info}
  annotations:
    summary: "{{ $labels.namespace }}/{{ $labels.workload }} has been skewed and paused for a day."
    description: Remove podspread.dev/paused from it or its namespace. To keep the skew for good, use podspread.dev/extra-skew.

- alert: PodspreadPodGatedTooLong
  expr: max by (namespace) (podspread_gated_pod_age_seconds) > 900
  for: 1m
  labels: {severity: warning}
  annotations:
    summary: A pod in {{ $labels.namespace }} has waited behind a podspread scheduling gate for over 15 minutes.
    description: Its Events name the affinity term that no pod meets. After a change to mode observe, run `podspread cleanup --pods-only`.

- alert: PodspreadReconcilerFailing
  expr: sum(increase(podspread_reconcile_errors_total[10m])) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: podspread's reconciler has kept meeting errors for 15 minutes.
    description: Some or all workloads are not repaired, or a drill or a report is out of date. The reconciler's log has the errors, which may be a filter plugin's.

- alert: PodspreadReconcilerDown
  expr: absent(podspread_leader == 1)
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: No podspread reconciler leads.
    description: Nothing is repaired, gated pods wait, and the alerts on workloads are blind. Look at the reconciler's pods.
