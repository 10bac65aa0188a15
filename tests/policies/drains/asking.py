"""Short ways to ask for a preflight of a `Scene`, and to read its answer."""

from podspread import policies
from tests.policies.drains.pools import blocks_of
from tests.policies.scenes import NOW, Scene, ready
from tests.sandbox import objects


def preflight(scene: Scene, *nodes: str, config=None, **options) -> dict:
    labels, config = [f"node={name}" for name in nodes], config or policies.load_config()
    return policies.preflight(scene.snapshot(), config, nodes=labels, now=NOW, **options).to_dict()


def blocks(result: dict) -> list[tuple[str, str]]:
    """Each node and reason once. A contended reason ends in a question mark."""
    found = ((each["node"], each["reason"] + "?" * each["contended"]) for each in blocks_of(result))
    assert result["finishes"] == (not blocks_of(result))
    return list(dict.fromkeys(found))


def workload(result: dict, name: str) -> dict:
    return next(each for each in result["workloads"] if each["name"] == name)


def guard(scene: Scene, name: str, **spec) -> dict:
    return scene.add(objects.budget(name, "shop", **(spec or {"maxUnavailable": 1})))


def unready(*pods: dict, phase="Running") -> None:
    for pod in pods:
        pod["status"] = {"phase": phase, "conditions": ready(False)}
