"""What the controllers and the scheduler do next, played on a fork of the snapshot.

Every question is one loop: change the cluster, let this package settle it, and judge the `workloads`.

- To play one course of events and go on from its end, place each `replacement` and settle the `pending` pods.
- To learn what is sure in any order of events, ask `settle.Simulation`, which leaves the cluster as it was.
"""
