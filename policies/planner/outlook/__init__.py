"""How the splits with spot, and the zones' shares, will stand once the moves so far have been made."""
