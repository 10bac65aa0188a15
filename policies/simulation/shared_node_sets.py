"""A set of 5,000 nodes takes 700 bytes, and a simulation keeps thousands, most of them equal."""

from podspread.policies.model import NodeSet


class SharedNodeSets(dict[NodeSet, NodeSet]):
    """Looking a set up gives the first one that was equal to it."""

    def __missing__(self, nodes: NodeSet) -> NodeSet:
        self[nodes] = nodes
        return nodes
