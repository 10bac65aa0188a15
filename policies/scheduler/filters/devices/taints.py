"""The taints of devices: those that a driver publishes, and those that a DeviceTaintRule adds."""

from collections.abc import Iterator
from functools import cached_property

from podspread.policies.errors import CannotPredict
from podspread.policies.model import Taint, Toleration
from podspread.policies.model.nodes.node_set import BLOCKING
from podspread.policies.scheduler.filters.catalog import Catalog, Unschedulable
from podspread.policies.scheduler.filters.devices import api
from podspread.policies.scheduler.filters.devices.api import DeviceId
from podspread.policies.scheduler.view import ClusterView


class DeviceTaints:
    """A file without DeviceTaintRules is taken to have none, as most clusters do not serve the kind."""

    def __init__(self, snapshot: ClusterView) -> None:
        self._snapshot = snapshot

    def untolerated(
        self,
        device: DeviceId,
        tolerations: tuple[Toleration, ...],
        effects: tuple[str, ...] = BLOCKING,
    ) -> Taint | None:
        """A taint that keeps a request with these tolerations off the device. Raises CannotPredict."""
        unpredictable = ""
        for taint, unsure in self._taints_of(device):
            matching = [each for each in tolerations if each.tolerates(taint)]
            if taint.effect not in effects:
                continue
            if not (matching or unsure):
                return taint
            if not matching:
                unpredictable = unsure
            elif taint.effect == "NoExecute" and any(it.seconds is not None for it in matching):
                unpredictable = (
                    f"the pod tolerates the taint {taint.key} of device {device.name} only for a time"
                )
        if unpredictable:
            raise CannotPredict(unpredictable)
        return None

    def check_allocation(self, claim: str, allocation: api.Allocation) -> None:
        """Raises Unschedulable if a taint evicts the pods that use this allocated claim."""
        for result in allocation.devices.results:
            device = DeviceId(result.driver, result.pool, result.device)
            if taint := self.untolerated(device, result.tolerations, ("NoExecute",)):
                raise Unschedulable(f"a device of ResourceClaim {claim} has the taint {taint.key}:NoExecute")

    def _taints_of(self, device: DeviceId) -> Iterator[tuple[Taint, str]]:
        """Each taint, with the reason why it may not apply to the device, if there is one."""
        for taint in self._published.get(device, ()):
            yield taint, ""
        for rule in self._rules:
            selector = rule.spec.device_selector
            if selector and _names(selector, device):
                unsure = (
                    f"DeviceTaintRule {rule.metadata.name} selects by class or CEL, which is not simulated"
                )
                yield rule.spec.taint, unsure if selector.device_class_name or selector.selectors else ""

    @cached_property
    def _rules(self) -> list[api.TaintRule]:
        rules = Catalog(self._snapshot, api.TAINT_RULE, api.TaintRule)
        rules.require_listed("the move depends on the devices' taints")
        return list(rules)

    @cached_property
    def _published(self) -> dict[DeviceId, tuple[Taint, ...]]:
        """The newest generation of a pool comes last, and so replaces the others."""
        specs = (each.spec for each in Catalog(self._snapshot, api.SLICE, api.Slice))
        return {
            DeviceId(spec.driver, spec.pool.name, device.name): device.taints
            for spec in sorted(specs, key=lambda spec: spec.pool.generation)
            for device in spec.devices
        }


def _names(selector: api.TaintSelector, device: DeviceId) -> bool:
    wanted = (selector.driver, selector.pool, selector.device)
    return all(name in (None, actual) for name, actual in zip(wanted, device, strict=True))
