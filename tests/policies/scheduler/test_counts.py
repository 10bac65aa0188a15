"""The filters that count pods by domain, against a scan of every pod for every node."""

from collections import Counter

import pytest

from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.scheduler.filters import InterPodAffinity, TopologySpread, counts
from podspread.policies.scheduler.filters.terms import counted_by, matched
from tests import builders as make
from tests.policies.scheduler.asking import fits, new, running
from tests.policies.scheduler.test_incremental import Walk
from tests.sandbox import objects


def meets(snapshot, term, pod, holder):
    term = term.resolved(holder.labels)
    labels = snapshot.namespace_labels(pod.namespace)
    return term.selects(pod.labels) and term.covers(pod.namespace, labels, home=holder.namespace)


def slow_affinity(snapshot, pod, node):
    def beside(other, term):
        key = term.topology_key
        return key in node.labels and snapshot.domain_of(other, key) == node.labels[key]

    placed = list(snapshot.placed_pods())
    for other in placed:
        if any(beside(other, it) and meets(snapshot, it, other, pod) for it in pod.spec.anti_affinity):
            return False
        # A placed pod's terms were resolved when it was created.
        labels = snapshot.namespace_labels(pod.namespace)
        for it in other.spec.anti_affinity:
            covered = it.covers(pod.namespace, labels, home=other.namespace)
            if covered and it.selects(pod.labels) and beside(other, it):
                return False
    terms = pod.spec.affinity
    partners = [other for other in placed if all(meets(snapshot, it, other, pod) for it in terms)]
    if any(snapshot.domain_of(other, it.topology_key) for other in partners for it in terms):
        return all(any(beside(other, it) for other in partners) for it in terms)
    return all(it.topology_key in node.labels and meets(snapshot, it, pod, pod) for it in terms)


def slow_spread(snapshot, pod, node):
    rules = [each.resolved(pod.labels) for each in pod.spec.constraints if each.required]
    keyed = snapshot.nodes.where(lambda node: all(rule.topology_key in node.labels for rule in rules))

    def allows(rule):
        nodes = keyed.wanted_by(pod.spec) if rule.honors_affinity else keyed
        held = {}
        for each in nodes.tolerated_by(pod.spec) if rule.honors_taints else nodes:
            near = [it for it in snapshot.pods.on(each.name) if it.namespace == pod.namespace]
            domain = each.labels[rule.topology_key]
            held[domain] = held.get(domain, 0) + sum(
                rule.selects(it.labels) for it in near if not it.terminating
            )
        fewest = min(held.values()) if len(held) >= rule.min_domains else 0
        return (
            held.get(node.labels[rule.topology_key], 0) + rule.selects(pod.labels) - fewest <= rule.max_skew
        )

    return node.name in keyed and all(map(allows, rules))


class CountingWalk(Walk):
    def compare(self):
        snapshot, nodes = self.snapshot, self.snapshot.nodes
        for pod in map(from_dict, self.newcomers[:25]):
            for kind, slow in ((InterPodAffinity, slow_affinity), (TopologySpread, slow_spread)):
                if kind is InterPodAffinity or pod.spec.constraints:
                    expected = nodes.named(node.name for node in nodes if slow(snapshot, pod, node))
                    assert snapshot.filter(kind).narrow(pod, nodes) == expected
            for term in (*pod.spec.affinity, *pod.spec.anti_affinity):
                found = matched(snapshot, term.resolved(pod.labels), home=pod.namespace)
                scan = [each for each in snapshot.pods if each.node and meets(snapshot, term, each, pod)]
                assert sorted(each.name for each in found) == sorted(each.name for each in scan)
                self.compare_without_one(term.resolved(pod.labels), pod.namespace, scan)

    def compare_without_one(self, term, home, pods):
        snapshot, key = self.snapshot, term.topology_key
        absent = self.random.choice([*pods, from_dict(self.some_pod())])
        held = Counter(snapshot.domain_of(each, key) for each in pods if each != absent)
        counted = counted_by(snapshot, [term], key, home=home)

        found = snapshot.filter(InterPodAffinity).counts.by_count_without(counted, absent)

        scan = {node.name: held[node.labels[key]] for node in snapshot.nodes.labelled(key)}
        assert {node.name: n for n, nodes in found.items() for node in nodes} == +Counter(scan)


@pytest.mark.parametrize(("seed", "most_kept"), [(0, 256), (1, 256), (2, 256), (3, 5)])
def test_counts_that_are_kept_follow_any_run_of_changes_forks_and_reverts(seed, most_kept, monkeypatch):
    monkeypatch.setattr(counts, "_FEW", 0)
    monkeypatch.setattr(counts, "_MOST_KEPT", most_kept)
    walk = CountingWalk(seed)
    walk.compare()

    for _ in range(3):
        for _ in range(6):
            walk.step()
        walk.compare()
        walk.change_a_node()
        walk.compare()


def test_a_namespace_that_has_pods_but_no_object_can_be_selected_by_its_name():
    by_name = {"matchLabels": {"kubernetes.io/metadata.name": "ghost"}}
    pod = new(affinity=make.affinity(apart=[make.term("db", namespaceSelector=by_name)]))

    assert fits(pod, objects.namespace("default"), running("db", "a1", "ghost")) == "b1 c1"
