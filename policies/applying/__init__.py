"""Lays manifests over a cluster, runs their pods, and finds what they add to its risks."""
