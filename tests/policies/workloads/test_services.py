import json

import pytest

from podspread.policies import Snapshot, kinds
from podspread.policies.errors import CannotPredict
from podspread.policies.formats.redaction import redacted
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.workloads.services import ServicePort, service_named, services_of

POD = from_dict({"kind": "Pod", "metadata": {"name": "web-0", "namespace": "shop", "labels": {"app": "web"}}})


def service(name, namespace="shop", **spec):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def selecting(snapshot):
    return [each.name for each in services_of(POD, snapshot)]


def test_a_pod_belongs_to_the_services_of_its_namespace_whose_selectors_match():
    snapshot = Snapshot.from_objects(
        [
            service("web", selector={"app": "web"}),
            service("also", selector={"app": "web"}),
            service("api", selector={"app": "api"}),
            service("web", "blog", selector={"app": "web"}),
            service("by-hand"),
            service("alias", type="ExternalName", selector={"app": "web"}),
        ]
    )

    assert selecting(snapshot) == ["also", "web"]
    assert service_named("blog", "api", snapshot) is None


def test_the_view_follows_each_change():
    snapshot = Snapshot.from_objects([service("web", selector={"app": "web"})])
    assert selecting(snapshot) == ["web"]

    snapshot.put(added := from_dict(service("new", selector={"app": "web"})))
    snapshot.put(from_dict(service("web", selector={"app": "api"})))
    assert selecting(snapshot) == ["new"]

    snapshot.put(from_dict(service("new", selector=["app"])))
    with pytest.raises(CannotPredict, match="Service new is unreadable"):
        selecting(snapshot)

    snapshot.drop(added)
    assert selecting(snapshot) == []


def test_a_dump_keeps_how_a_service_routes_but_none_of_its_addresses():
    whole = service(
        "web",
        type="LoadBalancer",
        ports=[{"port": 80, "targetPort": "http", "nodePort": 30080}],
        internalTrafficPolicy="Local",
        externalTrafficPolicy="Local",
        publishNotReadyAddresses=True,
        clusterIP="10.96.0.7",
    ) | {"status": {"loadBalancer": {"ingress": [{"ip": "10.1.2.3"}]}}}

    text = redacted(kinds.SERVICE, json.dumps(whole).encode()).decode()
    found = service_named("shop", "web", Snapshot.from_objects([json.loads(text)]))

    assert "10." not in text
    assert (found.type, found.ports) == ("LoadBalancer", (ServicePort(80, target_port="http"),))
    assert (found.internal_traffic_policy, found.external_traffic_policy) == ("Local", "Local")
    assert found.publish_not_ready_addresses
