"""What would help a workload: more nodes or a patch, each tried in a second simulation."""
