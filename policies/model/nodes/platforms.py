"""The operating systems and architectures on which a pod's images are known to run.

The scheduler does not look into images, nor at `spec.os`. It places a Linux pod on any Windows node that
is not tainted, where the pod then fails.
"""

from collections.abc import Iterable, Iterator

from podspread.policies.model import Node, Spec
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.names import ARCH, OS

_USUAL_OS = "linux"  # Assumed of a node without the label.


def is_mixed(nodes: NodeSet) -> bool:
    return any(differences(nodes))


def differences(nodes: NodeSet) -> tuple[bool, bool]:
    """Whether the nodes differ in their system, and in their architecture."""
    return len(_found(nodes, OS)) > 1, len(_found(nodes, ARCH)) > 1


def platform_of(node: Node) -> tuple[str | None, str | None]:
    return node.labels.get(OS), node.labels.get(ARCH)


def one_of_each_platform(nodes: NodeSet) -> Iterator[Node]:
    while alike := nodes:
        yield (first := next(iter(nodes)))
        for key in (OS, ARCH):
            alike = (
                alike.labelled(key, [first.labels[key]])
                if key in first.labels
                else alike - alike.labelled(key)
            )
        nodes -= alike


def known_to_run(spec: Spec, hosts: Iterable[Node], nodes: NodeSet, cluster: NodeSet) -> NodeSet:
    """Those of `nodes` whose system and architecture one of `hosts` has, or the author has named."""
    systems, architectures = _named(spec, OS), _named(spec, ARCH)
    known = nodes.none()
    for system, architecture in set(map(platform_of, hosts)):
        with_system = _among(nodes, OS, {spec.os} if spec.os else {system or _USUAL_OS, *systems})
        if architecture:
            known |= _among(with_system, ARCH, {architecture, *architectures})
        else:  # A virtual node may lack the label. Its pod then says nothing of which architectures work.
            known |= _among(with_system, ARCH, architectures) if differences(cluster)[1] else with_system
    return known


def allowed_by_spec_os(spec: Spec, nodes: NodeSet) -> NodeSet:
    """The nodes whose kubelet would not reject the pod for its `spec.os`."""
    return _among(nodes, OS, {spec.os}) if spec.os else nodes


def may_not_run_on_all(spec: Spec, nodes: NodeSet) -> bool:
    """Whether the nodes differ in system or architecture, and the author has not named each that occurs."""
    return any(len(found := _found(nodes, key)) > 1 and not found <= _named(spec, key) for key in (OS, ARCH))


def _found(nodes: NodeSet, key: str) -> frozenset[str]:
    values = nodes.domains(key)
    return values | {_USUAL_OS} if key == OS and nodes.labelled(OS) != nodes else values


def _among(nodes: NodeSet, key: str, values: set[str]) -> NodeSet:
    """A node without the label is not known to differ."""
    return nodes.labelled(key, values) | (nodes - nodes.labelled(key))


def _named(spec: Spec, key: str) -> set[str]:
    """The values that the pod selects, prefers or tolerates, under the label's present or former name."""
    keys = (key, f"beta.{key}")
    asked = spec.node_requirements()
    selected = {value for it in asked if it.key in keys and it.operator == "In" for value in it.values}
    return selected | {each.value for each in spec.tolerations if each.key in keys and each.value}
