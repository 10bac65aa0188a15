"""The nodes that a replacement may go to, and what each would do for the spread."""
