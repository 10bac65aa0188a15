"""A real API server that holds a big cluster. The objects go straight into etcd, which saves half an hour."""

from base64 import b64encode
from collections.abc import Iterable
from contextlib import contextmanager
from itertools import islice

import msgspec
import urllib3

from tests.sandbox.control_plane import ETCD_PORT, ControlPlane

_FOLDERS = {"Node": "minions"}


@contextmanager
def serving(cluster: Iterable[dict]):
    with ControlPlane(controllers=False, large=True) as control_plane:
        url = f"http://{control_plane.network.control_plane}:{ETCD_PORT}/v3/kv/txn"
        with control_plane.api_server_down():
            puts = map(_put, cluster)
            while batch := list(islice(puts, 120)):
                answer = urllib3.request(
                    "POST", url, body=msgspec.json.encode({"success": batch}), timeout=60
                )
                assert answer.status == 200, answer.data
        yield control_plane


def _put(item: dict) -> dict:
    metadata, folder = item["metadata"], _FOLDERS.get(item["kind"], item["kind"].lower() + "s")
    key = "/".join(filter(None, ["/registry", folder, metadata.get("namespace"), metadata["name"]]))
    encoded = (b64encode(each).decode() for each in (key.encode(), msgspec.json.encode(item)))
    return {"requestPut": dict(zip(("key", "value"), encoded, strict=True))}
