"""Which sets of nodes a drill loses: the meaning of `--lose`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.errors import InputError
from podspread.policies.model import Node, NodeSet
from podspread.policies.model.nodes.domains import OLDER_ZONE, by_zone, zone_of
from podspread.policies.reasons import listed
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.split import spot_nodes

SPOT = "spot"
SHORT_KEYS = {"zone": names.ZONE, SPOT: names.SPOT, "node": names.HOSTNAME}


class Loss(NamedTuple):
    """Nodes that fail together. Where several labels chose them, the keys and values are comma-separated."""

    key: str
    domain: str
    nodes: NodeSet

    @property
    def is_spot(self) -> bool:
        """A reclaim removes its nodes, however the other losses are modelled."""
        return self.key == names.SPOT


def losses_for(lose: Sequence[str], scope: Scope) -> tuple[list[Loss], list[str]]:
    """The losses, and warnings about nodes that they leave out. Raises InputError if one matches no node."""
    if not (nodes := scope.snapshot.nodes):
        raise InputError("the cluster has no nodes to lose")
    keys = dict.fromkeys(key_of(each) for each in lose if "=" not in each)
    pairs = dict.fromkeys((key_of(each), each.partition("=")[2]) for each in lose if "=" in each)
    _require_labels((*(key for key in keys if key != names.SPOT), *(key for key, _ in pairs)), nodes)
    spot = spot_loss(scope)
    if names.SPOT in keys and not spot:
        raise InputError("no node is spot, so none can be lost; if some are, add their label to spotNodes")
    losses = [_together(list(pairs), nodes)] if pairs else []
    warnings: list[str] = []
    for key in keys if lose else SHORT_KEYS.values():
        if key != names.SPOT:
            losses += _each_domain(key, nodes)
            warnings += filter(None, [_left_out(key, nodes)])
        else:
            losses += spot
    return losses, warnings


def spot_loss(scope: Scope) -> list[Loss]:
    """Empty if no node is spot."""
    return [Loss(names.SPOT, SPOT, spot)] if (spot := spot_nodes(scope)) else []


def at_once(lose: Sequence[str], losses: Sequence[Loss]) -> list[Loss]:
    """Of the losses for `lose`, those that are not one domain of a key whose domains are lost in turn."""
    spot = [each for each in losses if each.is_spot]
    # All the KEY=VALUE make one loss, which comes first.
    if any("=" in each for each in lose) and losses[0] not in losses[1:]:
        return [losses[0], *spot]
    return spot


def key_of(item: str) -> str:
    """The topology key of KEY or KEY=VALUE. With a value, `spot` is a node label like any other."""
    key, equals, _ = item.partition("=")
    return key if equals and key == SPOT else SHORT_KEYS.get(key, key)


def nodes_with(labels: Sequence[str], nodes: NodeSet, *, option: str) -> NodeSet:
    """Those that have any of the labels, each KEY=VALUE as for `--lose`. Raises InputError."""
    pairs = []
    for key, equals, value in (each.partition("=") for each in labels):
        _require_labels([key := key_of(f"{key}=")], nodes)
        if not equals:
            known = listed(each.domain for each in _each_domain(key, nodes))
            raise InputError(f"{option} takes KEY=VALUE; the values of {key} are {known}")
        pairs.append((key, value))
    return _together(pairs, nodes, option).nodes


def _require_labels(keys: Iterable[str], nodes: NodeSet) -> None:
    for key in keys:
        if key != names.HOSTNAME and not _labelled(key, nodes):
            known = listed({label for node in nodes for label in node.labels})
            raise InputError(f"no node has the label {key!r}; the nodes' labels are {known}")


def _each_domain(key: str, nodes: NodeSet) -> list[Loss]:
    if key == names.ZONE:
        return [Loss(key, zone, members) for zone, members in by_zone(nodes).items()]
    real = nodes.labelled(key)
    losses = [Loss(key, domain, real.labelled(key, [domain])) for domain in sorted(real.domains(key))]
    unlabelled = sorted(node.name for node in nodes - real) if key == names.HOSTNAME else []
    return losses + [Loss(key, name, nodes.named([name])) for name in unlabelled]


def _labelled(key: str, nodes: NodeSet, values: list[str] | None = None) -> NodeSet:
    """The older zone label stands in on a node that lacks the current one."""
    older = nodes - nodes.labelled(key) if key == names.ZONE else nodes.none()
    return nodes.labelled(key, values) | older.labelled(OLDER_ZONE, values)


def _in_a_domain(key: str, nodes: NodeSet) -> NodeSet:
    return nodes.where(lambda node: zone_of(node) is not None) if key == names.ZONE else nodes.labelled(key)


def _together(pairs: list[tuple[str, str]], nodes: NodeSet, option: str = "--lose") -> Loss:
    lost = nodes.none()
    for key, value in pairs:
        found = _labelled(key, nodes, [value])
        if key == names.HOSTNAME and not found:
            # A node's name and its hostname label may differ, and `kubectl get nodes` shows the name.
            found = nodes.named([value]) or _with_short_name(value, nodes)
        if not found:
            hint = f"; give each value a {option} of its own" if "," in value else ""
            known = listed(each.domain for each in _each_domain(key, nodes))
            raise InputError(f"no node has {key}={value}; the values are {known}{hint}")
        lost |= found
    keys, values = zip(*pairs, strict=True)
    return Loss(keys[0] if len(set(keys)) == 1 else ",".join(keys), ",".join(values), lost)


def _with_short_name(short: str, nodes: NodeSet) -> NodeSet:
    """The table prints a host without its DNS domain."""

    def has_it(node: Node) -> bool:
        return short in (
            it.partition(".")[0] for it in (node.name, node.labels.get(names.HOSTNAME, node.name))
        )

    found = nodes.where(has_it)
    if len(found) > 1:
        raise InputError(f"several nodes are called {short}; give one of {listed(it.name for it in found)}")
    return found


def _left_out(key: str, nodes: NodeSet) -> str | None:
    if key == names.HOSTNAME:
        return None  # A node that lacks the label is lost by its name.
    if not _labelled(key, nodes):
        return f"no node has the label {key}, so no zone is lost; give --lose the label that you use"
    if spared := nodes - _in_a_domain(key, nodes):
        named = listed([node.name for node in spared], most=3)
        return f"these nodes have no usable label {key}, so no loss by that label includes them: {named}"
    return None
