"""Whether a surge has left a pod outside its ReplicaSet."""

from contextlib import suppress

from podspread.policies import names
from podspread.policies.errors import InputError
from podspread.policies.kinds import POD
from podspread.policies.model.annotations.leaving import leaving_of
from podspread.policies.moves.ledger import Ledger
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.pods.patching import UNFINISHED, FreshPod
from podspread.webhook.cluster.release.find_release import stored_text
from podspread.webhook.installation import STATE_KEY, Installation
from podspread.webhook.runtime import Runtime
from podspread.webhook.status.health import Health, first_few
from podspread.webhook.status.holds import is_overdue

_PUT_BACK_WITHIN = 3


def check_surged_pods(
    api: Api, installation: Installation, health: Health, namespace: str | None, runtime: Runtime
) -> None:
    """Looks twice, since a pod whose move has just ended is about to be put back."""
    needs = f"list pods in {namespace or 'all namespaces'}"
    with health.checking("whether a surge has left a pod outside its ReplicaSet", needs=needs):
        if not (suspects := _without_a_move(api, installation, namespace or "", runtime)):
            return
        runtime.sleep(_PUT_BACK_WITHIN)
        again = (_without_a_move(api, installation, each, runtime) for each in {pod[0] for pod in suspects})
        if lingering := suspects & set().union(*again):
            named = first_few(["/".join(pod) for pod in lingering])
            health.problem(
                f"a surge has ended, but these pods are still outside their ReplicaSet: {named}",
                "The reconciler's log says what refuses to put them back. To do it with your own rights: "
                f"podspread cleanup --surges-only --namespace {installation.namespace} "
                f"--name {installation.name}",
            )


def _without_a_move(
    api: Api, installation: Installation, namespace: str, runtime: Runtime
) -> set[tuple[str, str]]:
    """The namespaces and names of surged pods whose move has ended, or should have."""
    moves = {}
    for json in api.list(POD, namespace=namespace, labels=names.TEMPLATE_HASH, fields=UNFINISHED):
        if names.LEAVING.encode() in bytes(json):  # Decoding every pod would take much longer.
            with suppress(InputError):
                if (leaving := leaving_of(pod := FreshPod.of(json).pod)) and not pod.terminating:
                    moves[pod.namespace, pod.name] = leaving.move
    ledger = Ledger.loads(stored_text(api, installation.namespace, installation.state, STATE_KEY))
    under_way = {move.id for move in ledger.moves.values() if not is_overdue(move, runtime.now())}
    return {pod for pod, move in moves.items() if move not in under_way}
