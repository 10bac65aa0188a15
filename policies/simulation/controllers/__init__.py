"""Which pods of a lost node their owners replace, before any question of where."""
