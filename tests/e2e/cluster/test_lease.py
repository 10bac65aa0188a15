import pytest

from podspread.webhook.cluster.api import connect
from podspread.webhook.cluster.ownership import OUR_LABELS
from podspread.webhook.cluster.release.lease import LeaseHolder, LeaseObserver, Timing
from podspread.webhook.installation import Installation
from tests.sandbox.waiting import wait_for

HOME = Installation(namespace="home")
BRISK = Timing(duration=2, give_up_after=1.5, renew_every=0.1, timeout=1)
PATIENT = Timing(duration=600, give_up_after=400, renew_every=0.1)


@pytest.fixture
def compete(cluster, request):
    cluster.add_namespace(HOME.namespace)

    def compete(timing, api=None):
        api = api or connect(kubeconfig=str(cluster.kubeconfig))
        holder = LeaseHolder(api, HOME, changed=lambda: None, timing=timing)
        request.addfinalizer(holder.stop)
        holder.start()
        return holder

    return compete


def claim(cluster):
    return cluster.api.get("Lease", HOME.lease, HOME.namespace)["spec"]


def test_one_of_two_leads_and_hands_over_when_it_stops(cluster, compete):
    holders = [compete(PATIENT), compete(PATIENT)]
    [leader] = wait_for(lambda: [holder for holder in holders if holder.held()])
    [standby] = set(holders) - {leader}
    assert claim(cluster)["holderIdentity"] == leader.identity

    leader.stop()

    wait_for(standby.held)
    assert not leader.held()


def test_a_leader_that_is_cut_off_gives_up_before_another_takes_over(compete, api, proxy):
    first = compete(BRISK, api)
    wait_for(first.held)
    with proxy.silent():
        wait_for(compete(BRISK).held)
        assert not first.held()


def test_an_observer_sees_a_leader_come_and_fall_silent(cluster, compete, api, proxy, request):
    observer = LeaseObserver(connect(kubeconfig=str(cluster.kubeconfig)), HOME)
    request.addfinalizer(observer.watch.stop)
    observer.watch.start()
    wait_for(observer.watch.synced.is_set)
    assert not observer.fresh()

    compete(BRISK, api)
    wait_for(observer.fresh)
    with proxy.answering(500):
        wait_for(lambda: not observer.fresh())


def test_a_lease_left_by_a_leader_long_dead_is_not_fresh(cluster, api, request):
    spec = {"holderIdentity": "gone", "leaseDurationSeconds": 600, "renewTime": "2020-01-01T00:00:00.000000Z"}
    metadata = {"name": HOME.lease, "namespace": cluster.add_namespace(HOME.namespace), "labels": OUR_LABELS}
    cluster.create(
        {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}
    )
    observer = LeaseObserver(api, HOME)
    request.addfinalizer(observer.watch.stop)
    observer.watch.start()
    wait_for(observer.watch.synced.is_set)
    assert not observer.fresh()
