"""Owners that replace a pod only once it has ended, which on an unreachable node it never does."""

import pytest

from tests import builders as make
from tests.policies.drills.drilling import figures, outcome, three_zones
from tests.policies.scenes import reference

FAILURE_POLICY = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def owned_by(owner):
    scene = three_zones()
    for name, node in (("web-1", "a1"), ("web-2", "c1")):
        scene.pod(name, node)["metadata"]["ownerReferences"] = reference(owner)
    return scene


def in_both_models(scene):
    return [figures(outcome(scene, nodes_removed=removed)) for removed in (False, True)]


@pytest.mark.parametrize(
    ("api_version", "kind", "unreachable"),
    [
        ("core.strimzi.io/v1beta2", "StrimziPodSet", "2 1 1 WaitsForNode"),
        ("postgresql.cnpg.io/v1", "Cluster", "2 1 1 WaitsForNode"),
        ("apps.kruise.io/v1beta1", "StatefulSet", "2 1 1 WaitsForNode"),
        ("db.example.com/v1", "Cluster", "2 1 ~2"),
        ("batch/v1", "Job", "2 1 ~2"),
    ],
)
def test_a_fixed_name_waits_for_the_node_and_an_unknown_owner_may(api_version, kind, unreachable):
    assert in_both_models(owned_by(make.named(api_version, kind, "web"))) == [unreachable, "2 1 2"]


@pytest.mark.parametrize(
    ("spec", "unreachable"),
    [
        ({}, "2 1 2"),
        ({"podReplacementPolicy": "TerminatingOrFailed"}, "2 1 2"),
        ({"podReplacementPolicy": "Failed"}, "2 1 1 WaitsForNode"),
        ({"podFailurePolicy": FAILURE_POLICY}, "2 1 1 WaitsForNode"),
        ("unreadable", "2 1 ~2"),
    ],
)
def test_a_job_waits_only_if_its_policies_say_so(spec, unreachable):
    job = make.with_metadata(make.named("batch/v1", "Job", "web", spec=spec), namespace="shop")
    scene = owned_by(job)
    scene.add(job)
    assert in_both_models(scene) == [unreachable, "2 1 2"]
