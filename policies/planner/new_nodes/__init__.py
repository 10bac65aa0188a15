"""Which node to ask an autoscaler for, and whether asking would work."""
