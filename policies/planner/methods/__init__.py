"""The ways to move a pod. Each has its own checks, simulation and steps."""
