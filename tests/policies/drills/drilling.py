"""Drills a `Scene` through the library, and shortens the result."""

from podspread import policies
from tests.builders import named
from tests.policies.scenes import NOW, Scene

NO_POLICIES = policies.load_config("policies: {}")


def three_zones(**options) -> Scene:
    scene = Scene()
    for name in ("a1", "a2", "b1", "b2", "c1", "c2"):
        scene.node(name, **options)
    return scene


def service(scene: Scene, name: str, namespace="shop", port=80, **selector) -> dict:
    spec = {"selector": selector, "ports": [{"port": port}]}
    return scene.add(named("v1", "Service", name, namespace, spec=spec))


def running(image="example.invalid/app:1", *, ports=(), args=(), **env) -> list[dict]:
    """The `containers` of a pod."""
    variables = [{"name": name, "value": value} for name, value in env.items()]
    listed = [{"containerPort": each} for each in ports]
    return [{"name": "main", "image": image, "ports": listed, "args": list(args), "env": variables}]


def impacts(scene: Scene, *lose: str, **options) -> dict[str, str]:
    return {each["name"]: each["impact"] for each in failure(scene, *lose, **options)["workloads"]}


def drill(scene: Scene, *lose: str, config=NO_POLICIES, filters=(), **options) -> dict:
    snapshot = policies.Snapshot.from_objects(scene.objects, filters=filters)
    return policies.drill(snapshot, config, lose=lose, now=NOW, **options).to_dict()


def failure(scene: Scene, *lose: str, **options) -> dict:
    """By default, of zone c."""
    [only] = drill(scene, *(lose or ["zone=c"]), **options)["failures"]
    return only


def outcome(scene: Scene, *lose: str, name="web", **options) -> dict:
    return next(each for each in failure(scene, *lose, **options)["workloads"] if each["name"] == name)


def figures(workload: dict) -> str:
    """Such as "6 4 4 NoRoom": the replicas, surviving, recovered (after ~ if contended), and the reasons."""
    recovered = f"{'~' * workload['contended']}{workload['recovered']}"
    reasons = (each["reason"] for each in workload["stuck"])
    return " ".join([str(workload["replicas"]), str(workload["surviving"]), recovered, *reasons])
