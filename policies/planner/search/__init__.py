"""Which pod to move, and to which nodes."""
