"""What a cluster runs: one workload for each top owner, over all its revisions."""
