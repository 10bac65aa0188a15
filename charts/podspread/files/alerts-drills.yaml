# templates/monitoring/prometheus-rule.yaml fills in the words in capitals.
# An alert stays quiet while one that says the same is pending or firing, so one cause pages once.
# Losing the only zone, or the only node, takes everything down. PodspreadSingleDomain says so once for all.

- alert: PodspreadSingleDomain
  expr: max by (cluster, loss) (FOUND(podspread_drill_losses{loss!="spot"})) == 1
  for: THREE_DRILLS
  labels: {severity: warning}
  annotations:
    summary: The cluster has only one {{ $labels.loss }}, and would not survive its loss.
    description: If that is meant, take {{ $labels.loss }} out of the chart's value reconciler.drill.lose.

- alert: PodspreadDNSAtRisk
  expr: >-
    max by (cluster) (FOUND(podspread_cluster_at_risk{reason="DnsDown"}) UNLESS_SINGLE_DOMAIN)
    unless on () ALERTS{alertname="PodspreadDNSStacked"}
  for: THREE_DRILLS
  labels: {severity: critical}
  annotations:
    summary: Losing one zone, one node or the spot nodes would take cluster DNS down.
    description: "`podspread drill -n kube-system` names the loss."

- alert: PodspreadControlPlaneAtRisk
  expr: max by (cluster) (FOUND(podspread_cluster_at_risk{reason="ControlPlaneDown"}) UNLESS_SINGLE_DOMAIN)
  for: THREE_DRILLS
  labels: {severity: warning}
  annotations:
    summary: Losing one zone, one node or the spot nodes would take the control plane down.
    description: No lost pod would then be replaced. `podspread drill` names the loss.

- alert: PodspreadAdmissionWebhookAtRisk
  expr: max by (cluster) (FOUND(podspread_cluster_at_risk{reason="WebhookDown"}) UNLESS_SINGLE_DOMAIN)
  for: THREE_DRILLS
  labels: {severity: warning}
  annotations:
    summary: Losing one zone, one node or the spot nodes would take down an admission webhook that fails closed.
    description: The API server would then refuse the requests that it takes. `podspread drill` names the webhook and the loss.

- alert: PodspreadWorkloadAtRisk
  expr: >-
    max by (cluster, namespace, kind, workload) (FOUND(podspread_workload_at_risk{risk=~"down|quorum"}) UNLESS_SINGLE_DOMAIN)
    unless on (cluster, namespace, kind, workload) FOUND(podspread_workload_single_replica)
    unless on (cluster, namespace, kind, workload) max_over_time(podspread_workload_risk_accepted[15m])
    unless on (namespace, kind, workload) ALERTS{alertname=~"PodspreadDNSStacked|PodspreadReplicasStacked"}
  for: THREE_DRILLS
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.namespace }}/{{ $labels.workload }} would go down or lose its quorum with one zone, one node or the spot nodes."
    description: "`podspread drill {{ $labels.namespace }}/{{ $labels.workload }}` names the loss, and what would help."

# One alert for all the workloads, as the remedy is one. A cluster with an autoscaler is meant to have no spare room.
- alert: PodspreadNoRoomToRecover
  expr: max by (cluster) (FOUND(podspread_cluster_lacks_room{autoscaler="false"}) UNLESS_SINGLE_DOMAIN)
  for: THREE_DRILLS
  labels: {severity: warning}
  annotations:
    summary: After losing one zone, one node or the spot nodes, the other nodes would lack room for the lost replicas.
    description: "`podspread drill` names the workloads, and the nodes to add."

# Only for information: it goes on working, and every StatefulSet with zonal disks has a replica that would wait for its zone.
- alert: PodspreadWorkloadWouldNotRecover
  expr: >-
    max by (cluster, namespace, kind, workload) (FOUND(podspread_workload_at_risk{risk="stuck"}) UNLESS_SINGLE_DOMAIN)
    unless on (cluster, namespace, kind, workload) FOUND(podspread_workload_single_replica)
    unless on (cluster, namespace, kind, workload) max_over_time(podspread_workload_risk_accepted[15m])
    unless on (cluster, namespace, kind, workload) ALERTS{alertname="PodspreadWorkloadAtRisk"}
    unless on (namespace, kind, workload) ALERTS{alertname=~"PodspreadDNSStacked|PodspreadReplicasStacked"}
  for: THREE_DRILLS
  labels: {severity: info}
  annotations:
    summary: "{{ $labels.namespace }}/{{ $labels.workload }} would not get its replicas back after losing one zone, one node or the spot nodes."
    description: "`podspread drill {{ $labels.namespace }}/{{ $labels.workload }}` says why they would stay stuck."

# A lone replica counts here: its budget hangs everyone's upgrade.
- alert: PodspreadDrainsBlocked
  expr: >-
    max by (cluster, namespace, kind, workload) (FOUND(podspread_workload_blocks_drain))
    unless on (cluster, namespace, kind, workload) max_over_time(podspread_workload_risk_accepted[15m])
  for: THREE_DRILLS
  labels: {severity: warning}
  annotations:
    summary: A PodDisruptionBudget of {{ $labels.namespace }}/{{ $labels.workload }} would block every drain of its nodes.
    description: The next upgrade of those nodes would hang. `podspread preflight -n {{ $labels.namespace }}` names the budget.

- alert: PodspreadFindingsOmitted
  expr: max by (cluster) (FOUND(podspread_drill_omitted_series)) > 0
  for: THREE_DRILLS
  labels: {severity: info}
  annotations:
    summary: The drills find more than podspread exports.
    description: Some workloads are at risk without an alert. `podspread drill --all` lists them all.

# A leader reports 0 until its first drill has finished. The range carries its predecessor's last drill over that time.
- alert: PodspreadDrillsStopped
  expr: time() - max by (cluster, job) (max_over_time(podspread_drill_timestamp_seconds[15m])) > LATE_SECONDS
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: podspread's drills have stopped, or none has ever finished.
    description: The alerts on what a loss would take down are blind. Read the reconciler's log.
