"""Pods that keep being created while a test disturbs the webhook."""

import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from tests.e2e.admission.observing import rules
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for
from tests.webhook.admission.standalone import connect


def is_mutated(cluster, namespace="shop") -> bool:
    """A dry run passes through admission like any other creation."""
    return bool(rules(cluster.api.create(objects.pod("web", namespace), dry_run=True)))


def bundles(api) -> set[str]:
    """The distinct caBundles of the webhook entries."""
    entries = api.get("MutatingWebhookConfiguration", "podspread")["webhooks"]
    return {b64decode(entry["clientConfig"].get("caBundle", "")).decode() for entry in entries}


def connect_to(api, pod):
    """A new connection to one replica, which trusts what the API server trusts."""
    [bundle] = bundles(api)
    connection = connect(pod.address, pod.port("https"), bundle)
    connection.connect()
    return connection


def served(api, pod) -> tuple:
    """The issuer and serial number of a replica's certificate. Raises if the handshake fails."""
    with closing(connect_to(api, pod)) as connection:
        certificate = connection.sock.getpeercert()
    return certificate["issuer"], certificate["serialNumber"]


@contextmanager
def no_pod_missed(cluster):
    """Creates pods in `shop` from before the block until after it. None may be refused or left unchanged."""
    outcomes, stop = {}, threading.Event()

    def create():
        while not stop.wait(0.05):
            outcomes[objects.now(), len(outcomes)] = is_mutated(cluster)

    def wait_for_more():
        count = len(outcomes)
        wait_for(lambda: creating.done() or len(outcomes) > count + 2)

    with ThreadPoolExecutor(1) as thread:
        creating = thread.submit(create)
        try:
            wait_for_more()
            yield
            wait_for_more()
        finally:
            stop.set()
    creating.result()
    assert [when for when, mutated in outcomes.items() if not mutated] == [], f"of {len(outcomes)} pods"
