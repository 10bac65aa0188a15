"""Install the chart, and stacked DNS and skewed workloads end up spread. One run of the demo shows it all."""

import re
from io import StringIO

import pytest
from rich.console import Console

from tests import demo
from tests.sandbox.cluster import Cluster


@pytest.fixture(scope="module")
def screen():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(demo, "console", Console(file=StringIO(), width=120))
        yield demo.console.file


@pytest.fixture(scope="module")
def job(control_plane, kubelet, shared_release, screen):
    shared_release.remove()
    with Cluster(control_plane, kubelet) as cluster:
        yield demo.play(cluster)


def test_kubeadms_dns_is_on_two_nodes_after_one_eviction_and_both_replicas_served_throughout(job):
    job.check_dns()


def test_six_replicas_are_two_to_a_zone_after_four_evictions_and_six_were_always_ready(job):
    job.check_web()


def test_a_namespace_without_the_label_is_neither_changed_nor_evicted(job):
    job.check_unlabelled()


def test_no_pod_of_the_chart_crashed_or_was_denied_a_request(job):
    job.check_health()


def test_the_demo_shows_the_repair(job, screen):
    assert "kube-system/coredns: 1 eviction, never fewer than 2 of 2 Ready" in screen.getvalue()
    assert "shop/web: 4 evictions, never fewer than 6 of 6 Ready" in screen.getvalue()


def test_the_demo_tells_each_step_of_a_move(job, screen):
    steps = re.findall(r"(\w+) +kube-system/coredns-\S+ on \w+; (\d) serving", screen.getvalue())
    assert steps == [("leaving", "2"), ("starting", "2"), ("ready", "3"), ("evicted", "2")]
