"""The objects that an installation keeps for itself: its Lease, ledger and history."""
