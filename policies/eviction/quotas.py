"""Whether a namespace's ResourceQuotas have room for a replacement. These checks raise CannotPredict."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from podspread.policies import kinds
from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.model import Extra, Object, Owner, OwnerRef, Pod
from podspread.policies.model.decoding.requests import amounts
from podspread.policies.model.decoding.wire import Quantities
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.scheduler.view import ClusterView, Index

# A quota on one of these refuses a pod that does not state it.
_MUST_BE_STATED = frozenset(
    {"cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"}
)


class _Spec(msgspec.Struct, rename="camel"):
    scopes: tuple[str, ...] = ()
    scope_selector: dict[str, Any] = {}


class _Status(msgspec.Struct):
    """Admission goes by the status alone."""

    hard: Quantities = {}
    used: Quantities = {}


class _Quota(msgspec.Struct):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)

    @property
    def scoped(self) -> bool:
        return bool(self.spec.scopes or self.spec.scope_selector)


def why_no_extra_pod(pod: Pod, snapshot: Snapshot) -> str | None:
    """The quota that would refuse one more such pod. One with scopes may not apply, and is passed over."""
    for name, quota in _quotas_in(pod.namespace, snapshot):
        if not quota.scoped and (full := _exceeded(name, quota, _usage(pod))):
            return f"ResourceQuota {name} has no room for one more pod ({full})"
    return None


def why_no_replacement(old: Pod, new: Pod, snapshot: Snapshot) -> str | None:
    """The quota that might refuse the replacement even once the old pod is gone, whatever its scopes."""
    for name, quota in _quotas_in(old.namespace, snapshot):
        freed = _usage(old)
        needed = freed | _usage(new)
        if unstated := sorted(_MUST_BE_STATED.intersection(quota.status.hard) - needed.keys()):
            return f"ResourceQuota {name} may refuse a new pod that does not state its {unstated[0]}"
        if full := _exceeded(name, quota, {key: amount - freed[key] for key, amount in needed.items()}):
            return f"ResourceQuota {name} would have no room for the replacement ({full})"
        waiting = snapshot.index(_FailingToCreate).by_namespace.get(old.namespace)
        if waiting and _exceeded(name, quota, needed):
            return f"ResourceQuota {name} is full, and {min(waiting)} may take the replacement's room"
    return None


def why_no_growth(
    namespace: str, before: Iterable[Pod], after: Iterable[Pod], snapshot: Snapshot
) -> str | None:
    """The quota that would refuse some pod if the namespace's pods grew so. It has no scopes."""
    old, new = (sum(map(_usage, pods), Counter[str]()) for pods in (before, after))
    for name, quota in _quotas_in(namespace, snapshot):
        # A new quota has not counted the old pods yet.
        added = {key: more if key in quota.status.used else new[key] for key, more in (new - old).items()}
        if not quota.scoped and (full := _exceeded(name, quota, added)):
            return f"ResourceQuota {name} has no room for them ({full})"
    return None


def _usage(pod: Pod) -> Counter[str]:
    """Under each of the names that a quota can give it."""
    usage = Counter({"pods": 1, "count/pods": 1, **pod.spec.requests})
    usage.update({f"requests.{name}": amount for name, amount in pod.spec.requests.items()})
    usage.update({f"limits.{name}": amount for name, amount in pod.spec.limits.items()})
    return usage


def _exceeded(name: str, quota: _Quota, added: dict[str, int]) -> str | None:
    """The first limit that this would exceed. What is used is left out, so that the words stay the same."""
    for key in sorted(added.keys() & quota.status.hard.keys()):
        resource = key.removeprefix("requests.").removeprefix("limits.")
        try:
            hard, used = (
                amounts({resource: each.get(key, 0)}).get(resource, 0)
                for each in (quota.status.hard, quota.status.used)
            )
        except InputError as error:
            raise CannotPredict(f"ResourceQuota {name} is unreadable: {error}") from None
        if used + added[key] > hard:
            return f"{key}: {quota.status.hard[key]}"
    return None


def _quotas_in(namespace: str, snapshot: Snapshot) -> Iterator[tuple[str, _Quota]]:
    for name, json in sorted(snapshot.index(_Quotas).by_namespace.get(namespace, {}).items()):
        try:
            yield name, msgspec.json.decode(json, type=_Quota)
        except msgspec.ValidationError as error:
            raise CannotPredict(f"ResourceQuota {name} is unreadable: {error}") from None


class _Quotas(Index):
    """A quota changes with every pod and is seldom asked for, so it is kept as JSON."""

    kinds = (kinds.RESOURCE_QUOTA,)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self.by_namespace: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        for each in snapshot.stored(kinds.RESOURCE_QUOTA):
            self.follow(None, each)

    def follow(self, old: Object | None, new: Object | None) -> bool:
        if isinstance(old, Extra):
            self.by_namespace[old.namespace or "default"].pop(old.name, None)
        if isinstance(new, Extra):
            self.by_namespace[new.namespace or "default"][new.name] = new.json
        return True


class _FailingToCreate(Index):
    """The ReplicaSets that keep trying to create a pod."""

    kinds = (kinds.REPLICA_SET,)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self.by_namespace: defaultdict[str, set[OwnerRef]] = defaultdict(set)
        for each in snapshot.stored(kinds.REPLICA_SET):
            self.follow(None, each)

    def follow(self, old: Object | None, new: Object | None) -> bool:
        if isinstance(old, Owner) and old.cannot_create:
            self.by_namespace[old.ref.namespace].discard(old.ref)
        if isinstance(new, Owner) and new.cannot_create:
            self.by_namespace[new.ref.namespace].add(new.ref)
        return True
