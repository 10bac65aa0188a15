"""Watches a Service's EndpointSlices, and records the fewest Ready endpoints, which is what users feel."""

import math

from tests.sandbox import objects
from tests.sandbox.client import Client
from tests.sandbox.informer import Informer
from tests.sandbox.waiting import wait_for


class Endpoints:
    """It begins once the slices show the Ready pods. `changed()` is called after each change to them."""

    def __init__(self, api: Client, service: dict, *, changed=lambda: None):
        self._api, self._service, self._changed = api, service, changed
        self._fewest, self._namespace = math.inf, service["metadata"]["namespace"]
        labels = f"kubernetes.io/service-name={service['metadata']['name']}"
        self._slices = Informer(api, "EndpointSlice", self._namespace, labels=labels, changed=self._count)

    @property
    def ready(self) -> set[str]:
        """The names of the pods that get traffic now."""
        endpoints = (each for it in self._slices.values() for each in it.get("endpoints") or ())
        return {each["targetRef"]["name"] for each in endpoints if each["conditions"]["ready"]}

    @property
    def minimum(self) -> int:
        self._catch_up()
        return min(self._fewest, len(self.ready))

    def __enter__(self):
        self._slices.__enter__()
        self._catch_up()
        self._fewest = len(self.ready)
        return self

    def __exit__(self, *_):
        self._slices.__exit__()

    def _count(self, _slice) -> None:
        self._fewest = min(self._fewest, len(self.ready))
        self._changed()

    def _catch_up(self) -> None:
        wait_for(lambda: self.ready == self._ready_pods(), "the EndpointSlices to show the Ready pods")

    def _ready_pods(self) -> set[str]:
        pods = self._api.list("Pod", self._namespace, labels=objects.selector_of(self._service))
        return {pod["metadata"]["name"] for pod in pods if objects.is_ready(pod)}
