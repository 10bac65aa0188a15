"""Where the pods in the scheduler's queue land, and which of those figures are sure."""
