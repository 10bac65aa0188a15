"""Whether a pod may be evicted now: pauses, outages, readiness and rate limits."""
