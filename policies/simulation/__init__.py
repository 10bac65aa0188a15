"""What the controllers and the scheduler do next, played on a fork of the snapshot."""
