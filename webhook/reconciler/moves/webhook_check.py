"""Asks the webhook pods whether all know of a move, and so would steer it, and what evictions they saw."""

import http.client
from collections.abc import Callable
from contextlib import closing, suppress
from http import HTTPStatus

import msgspec

from podspread.policies.kinds import POD
from podspread.policies.reasons import Block, unreachable
from podspread.webhook.cluster.api import read_as
from podspread.webhook.cluster.objects import PodDetails
from podspread.webhook.cluster.pods.patching import FreshPod
from podspread.webhook.reconciler.environment import Environment

_TIMEOUT = 3.0
_ASK_EVERY = 0.02
_LONGEST_ANSWER = 1 << 22

AskWebhook = Callable[[str, int, str], bool]  # Whether the pod at an address and port knows a move's id.
AskEvictions = Callable[[str, int], list[str]]


class WebhookCheck:
    def __init__(self, env: Environment, ask: AskWebhook, ask_evictions: AskEvictions) -> None:
        self._env, self._ask, self._ask_evictions = env, ask, ask_evictions

    def wait_until_known(self, move: str) -> Block | None:
        """Waits briefly for every Ready replica. One that starts later reads the ledger first."""
        if not (replicas := self._ready_replicas()):
            return unreachable("no webhook pod is Ready")
        deadline = self._env.runtime.monotonic() + _TIMEOUT
        for replica in replicas:
            while trouble := self._trouble(replica, move):
                if self._env.runtime.monotonic() > deadline:
                    return unreachable(f"webhook pod {replica.metadata.name} {trouble}")
                self._env.runtime.sleep(_ASK_EVERY)
        return None

    def recent_evictions(self) -> set[str]:
        """The pods that someone has lately tried to evict, as NAMESPACE/NAME, by the replicas that answer."""
        pods: set[str] = set()
        for replica in self._ready_replicas():
            with suppress(OSError, http.client.HTTPException, msgspec.DecodeError):
                pods.update(self._ask_evictions(replica.status.address, replica.port("metrics")))
        return pods

    def _ready_replicas(self) -> list[PodDetails]:
        ours = self._env.installation
        listed = self._env.api.list(POD, namespace=ours.namespace, labels=ours.webhook_selector)
        ready = (read_as(PodDetails, it) for it in listed if FreshPod.of(it).pod.ready_since is not None)
        return [each for each in ready if each.port("metrics")]

    def _trouble(self, replica: PodDetails, move: str) -> str:
        try:
            known = self._ask(replica.status.address, replica.port("metrics"), move)
        except (OSError, http.client.HTTPException) as error:
            # A replica that drains still answers the API server. One that has exited answers nobody.
            exited = replica.metadata.deletion_timestamp and isinstance(error, ConnectionRefusedError)
            return "" if exited else f"does not answer on its metrics port ({error})"
        return "" if known else "has not heard of the move, so its watch lags"


def ask_over_http(address: str, port: int, move: str) -> bool:
    with closing(http.client.HTTPConnection(address, port, timeout=1)) as connection:
        connection.request("GET", f"/moves/{move}")
        return connection.getresponse().status == HTTPStatus.OK


def evictions_over_http(address: str, port: int) -> list[str]:
    with closing(http.client.HTTPConnection(address, port, timeout=1)) as connection:
        connection.request("GET", "/evictions")
        return msgspec.json.decode(connection.getresponse().read(_LONGEST_ANSWER), type=list[str])
