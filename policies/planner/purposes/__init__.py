"""What a move is for. All that differs between purposes is in one object for each."""
