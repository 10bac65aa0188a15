"""What helm prints after an install."""

import pytest

from tests.sandbox.helm import Helm
from tests.sandbox.release import CHART


@pytest.fixture
def notes(cluster):
    def install(values):
        helm = Helm(cluster.control_plane, namespace="platform")
        return helm.run("install", "--dry-run=client", "podspread", CHART, values=[values]).split("NOTES:")[1]

    return install


def test_the_notes_say_how_to_preview_opt_in_and_pause_and_that_dns_may_be_moved(notes):
    text = notes({})

    assert "podspread plan -n NAMESPACE --policy default" in text
    assert "kubectl label namespace NAMESPACE podspread.dev/policy=default" in text
    assert "kubectl annotate namespace platform podspread.dev/paused=true" in text
    assert "podspread status --installation platform/podspread" in text
    assert "cluster DNS" in text


def test_the_notes_claim_only_what_the_values_allow(notes):
    text = notes({"mode": "observe", "policies": {"default": None}})

    assert "changes no pod" in text
    assert "moves a pod" not in text
    assert "kubectl label" not in text
