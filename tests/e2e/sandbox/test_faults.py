"""The faults that the sandbox injects really reach the client, and really end."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.sandbox import objects
from tests.sandbox.client import ApiError, Client, Unreachable
from tests.sandbox.control_plane import API_PORT
from tests.sandbox.faults import ApiProxy
from tests.sandbox.informer import Informer
from tests.sandbox.relay import Service
from tests.sandbox.waiting import wait_for

NODES = "/api/v1/nodes"


@pytest.fixture
def proxy(control_plane):
    api_server = (control_plane.network.control_plane, API_PORT)
    with closing(ApiProxy(api_server, control_plane.credentials)) as proxy:
        yield proxy


def through(relay, control_plane):
    credentials = control_plane.credentials
    server = "https://{}:{}".format(*relay.address)
    return Client(server, token=credentials.admin_token, certificate=credentials.certificate)


def test_only_the_chosen_calls_are_refused(proxy, cluster):
    api = through(proxy, cluster.control_plane)

    with proxy.answering(429, lambda call: call.method == "POST"):
        with pytest.raises(ApiError, match="429"):
            api.create(objects.node("a1"))
        assert api.list("Node") == []

    assert api.create(objects.node("a1"))


def test_a_stalled_call_arrives_afterwards(proxy, cluster):
    api = through(proxy, cluster.control_plane)

    with ThreadPoolExecutor() as threads:
        with proxy.stalling(lambda call: call.method == "POST") as fault:
            creation = threads.submit(api.create, objects.node("a1"))
            wait_for(lambda: fault.hits)
            assert api.list("Node") == []
        assert creation.result() == cluster.api.get("Node", "a1")


def test_a_silent_proxy_holds_back_an_open_watch(proxy, cluster):
    with (
        Informer(through(proxy, cluster.control_plane), "Node") as held,
        Informer(cluster.api, "Node") as direct,
    ):
        with proxy.silent():
            cluster.add_nodes("a1")
            wait_for(direct.values)
            assert held.values() == []
        wait_for(held.values)


def test_a_watch_expires_in_its_stream(proxy, control_plane):
    with proxy.expiring_watches():
        response = through(proxy, control_plane).request("GET", NODES, watch="true")

    assert (response.status, json.loads(response.data)["object"]["code"]) == (200, 410)


def test_a_blocked_service_resets_connections(control_plane):
    host = control_plane.network.control_plane
    with closing(Service((host, 0), lambda: [(host, API_PORT)])) as service:
        api = through(service, control_plane)
        assert api.call("GET", NODES)
        with service.blocked(), pytest.raises(Unreachable):
            api.call("GET", NODES)
        assert api.call("GET", NODES)


def test_a_restarted_api_server_has_kept_its_objects_and_pods_still_start(cluster):
    cluster.add_nodes("a1")

    cluster.control_plane.restart_api_server()

    web = cluster.wait_until_whole(cluster.create(objects.deployment("web")))
    assert cluster.by_node(web) == {"a1": 1}
