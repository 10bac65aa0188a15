"""podspread's own annotations on a pod: reading them, and undoing what they record."""
