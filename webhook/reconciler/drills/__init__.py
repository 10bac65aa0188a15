"""The leader's drills, and what it publishes of them."""
