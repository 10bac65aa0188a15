"""Services and NetworkPolicies, cut down to how they select pods."""

from collections.abc import Iterator

import msgspec

from podspread.policies.model.decoding import wire
from podspread.policies.model.decoding.decode_pod import selector_from
from podspread.policies.model.selectors import Selector


class _Fields(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class _Peer(_Fields):
    pod_selector: wire.LabelSelector | None = None
    namespace_selector: wire.LabelSelector | None = None


class _Rule(_Fields):
    sources: list[_Peer] | None = msgspec.field(default=None, name="from")
    to: list[_Peer] | None = None


class SelectingSpec(_Fields):
    """The spec of either kind."""

    selector: dict[str, str] | None = None
    pod_selector: wire.LabelSelector | None = None
    ingress: list[_Rule] | None = None
    egress: list[_Rule] | None = None

    def selectors(self) -> Iterator[tuple[Selector | None, bool]]:
        """Each selector, and whether it may reach into other namespaces."""
        yield Selector.of(self.selector) if self.selector else selector_from(self.pod_selector), False
        for rule in (*(self.ingress or ()), *(self.egress or ())):
            for peer in (*(rule.sources or ()), *(rule.to or ())):
                yield selector_from(peer.pod_selector), peer.namespace_selector is not None
