"""Changes to pods outside a move: deletion costs, affinity gates and stranded pods."""
