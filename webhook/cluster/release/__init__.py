"""The objects that an installation keeps for itself: its configuration, Lease and ledger."""
