"""Decisions as users see them, in `plan` and in the metrics."""
