"""Sets of nodes, and what a node's labels and taints say about it."""
