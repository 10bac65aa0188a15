"""The pods of a manifest's DaemonSet, which take room on every node that they may run on."""

from collections.abc import Iterator

from msgspec.structs import replace

from podspread.policies.applying.placing import Placer, running_on
from podspread.policies.applying.wanted import Wanted
from podspread.policies.model import Pod, Toleration
from podspread.policies.model.decoding.decode import read_template
from podspread.policies.scheduler.snapshot import Snapshot

_CONDITIONS = ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
_TOLERATED = (  # Its controller adds these.
    *(Toleration(f"node.kubernetes.io/{it}", "Exists", effect="NoSchedule") for it in _CONDITIONS),
    *(
        Toleration(f"node.kubernetes.io/{it}", "Exists", effect="NoExecute")
        for it in ("not-ready", "unreachable")
    ),
)


def roll_daemons(wanted: Wanted, placer: Placer, snapshot: Snapshot) -> Iterator[str]:
    """Yields the obstacle of each pod that does not fit on its node, unless the old pod did not either."""
    template = read_template(wanted.template)
    spec = replace(template.spec, tolerations=(*template.spec.tolerations, *_TOLERATED)).resolved(
        template.labels
    )
    old = list(snapshot.pods.controlled_by(wanted.ref))
    by_node = {pod.node: pod for pod in old}
    were_pending = sum(not pod.node for pod in old)
    for pod in old:
        snapshot.drop(pod)
    nodes = snapshot.nodes
    for node in nodes.usable_by(spec) | nodes.named(by_node).wanted_by(spec):
        name = f"{wanted.ref.name}-{node.name}"
        new = replace(template, name=name, uid=name, controller=wanted.ref, spec=spec, node=node.name)
        if (before := by_node.get(node.name)) and _needs_no_more(new, before):
            snapshot.put(replace(before, labels={**before.labels, **new.labels}, annotations=new.annotations))
        elif not (obstacle := placer.obstacle(new)):
            snapshot.put(running_on(node.name, new))
        elif before or not were_pending:
            yield f"on {node.name}, {obstacle}"
        else:
            were_pending -= 1


def _needs_no_more(new: Pod, old: Pod) -> bool:
    has_the_room = all(amount <= old.spec.requests.get(name, 0) for name, amount in new.spec.requests.items())
    return has_the_room and set(new.spec.host_ports) <= set(old.spec.host_ports)
