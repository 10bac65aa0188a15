"""A replacement that the webhook would not steer is no reason to evict."""

from contextlib import contextmanager

from tests.sandbox import objects
from tests.sandbox.waiting import wait_for


@contextmanager
def hidden_from(namespace, cluster, release):
    """As AKS hides kube-system: by a further expression in each entry's namespaceSelector."""
    kind = "MutatingWebhookConfiguration"
    hiding = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [namespace]}
    selectors = [entry["namespaceSelector"] for entry in cluster.api.get(kind, release.name)["webhooks"]]

    def select(selectors):
        paths = (f"/webhooks/{at}/namespaceSelector" for at in range(len(selectors)))
        patch = [{"op": "add", "path": path, "value": it} for path, it in zip(paths, selectors, strict=True)]
        cluster.api.patch(kind, release.name, patch)

    select([it | {"matchExpressions": [*it.get("matchExpressions", []), hiding]} for it in selectors])
    try:
        wait_for(lambda: not is_mutated(cluster, namespace), "the API server to take the change in")
        yield
    finally:
        select(selectors)


def is_mutated(cluster, namespace):
    pod = objects.pod("new", namespace, labels={objects.POLICY: "default"})
    return "podspread.dev/applied" in cluster.api.create(pod, dry_run=True)["metadata"].get("annotations", {})


def test_pods_are_made_and_none_is_evicted_behind_a_firewall_that_drops_packets(cluster, release, skewed):
    web = skewed("shop")

    with release.service.blocked(hang=True):
        web.opt_in()
        newcomer = cluster.create(objects.pod("new", "shop"))
        web.wait_until_blocked("WebhookUnreachable")
        wait_for(lambda: objects.is_ready(cluster.refresh(newcomer)))
        assert cluster.audit.eviction_attempts() == []

    web.check_repaired()


def test_a_hidden_namespace_is_left_alone_while_others_are_repaired(cluster, release, skewed):
    hidden, seen = skewed("hidden"), skewed("seen")
    assert is_mutated(cluster, "hidden")

    with hidden_from("hidden", cluster, release):
        hidden.opt_in()
        seen.opt_in().check_repaired()
        [event, *_] = wait_for(lambda: cluster.events("hidden", reason="WebhookUnreachable"))
        assert "does not reach the webhook for namespace hidden" in event["message"]
        assert hidden.evictions() == []

    hidden.check_repaired()


def test_a_replica_whose_watch_is_stalled_holds_nothing_up_once_it_is_unready(cluster, release, skewed):
    web, lagging = skewed("shop"), release.pods("webhook")[0]

    with lagging.proxy.stalling(lambda call: "/configmaps" in call.path):
        web.opt_in().wait_until_blocked("WebhookUnreachable")
        assert f"webhook pod {lagging.name} has not heard of the move" in release.logs("reconciler")
        assert web.evictions() == []
        lagging.kill()  # Sooner than it would give up by itself. It cannot turn Ready without its list.
        web.check_repaired()
        assert not lagging.ready
