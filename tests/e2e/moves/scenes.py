"""Cases that share a cluster and a release, each with a namespace and a pool of nodes to itself."""

import json
import threading
import time
from collections import Counter
from contextlib import contextmanager
from itertools import count

import yaml
from prometheus_client.parser import text_string_to_metric_families

from podspread.policies.config.values import merged
from tests import builders
from tests.sandbox import objects
from tests.sandbox.client import ApiError
from tests.sandbox.cluster import Cluster
from tests.sandbox.kubelet import GONE_AFTER
from tests.sandbox.release import ROOT, Release
from tests.sandbox.waiting import wait_for
from tests.webhook.cli.running import planned

POOL = "sandbox.test/pool"
APPLIED = "podspread.dev/applied"


def example(name: str) -> dict:
    return yaml.safe_load((ROOT / "examples" / name).read_text())


_SPREAD = {
    "zone": {"topologyKey": objects.ZONE, "extraSkew": 0},
    "host": {"topologyKey": objects.HOSTNAME, "extraSkew": 0},
}
_POLICIES = {
    "default": {},
    "observing": {"mode": "observe", "rebalance": {"manageDeletionCost": True}},
    "mutating": {"mode": "mutate"},
    "by-cluster": {"siblingLabels": ["cluster"]},
    "with-volumes": {"rebalance": {"protect": {"persistentVolume": False}}},
    "hasty": {"rebalance": {"moveTimeout": "1s"}},
    "patient": {"rebalance": {"settle": "1h"}},
    "always": {"rebalance": {"windows": [{"schedule": "0 * * * *", "duration": "2h"}]}},
    "leap-day": {"rebalance": {"windows": [{"schedule": "0 0 29 2 *", "duration": "1m"}]}},
    "three-zones": {"spread": _SPREAD | {"zone": _SPREAD["zone"] | {"minDomains": 3}}},
    "strict": {"spread": {name: rule | {"strength": "required"} for name, rule in _SPREAD.items()}},
    "with-costs": example("scale-in.yaml")["policies"]["default"],
}
# These scenes count evictions, and surging.py has those for surge.
EVICT_FIRST = {"rebalance": {"method": "evict"}}
VALUES = {
    "policies": {name: merged({"spread": _SPREAD} | EVICT_FIRST, it) for name, it in _POLICIES.items()}
    | {"dns": EVICT_FIRST},
    "reconciler": {"maxConcurrentMoves": 50, "replicas": 1},
}

_numbers = count(1)


class Stage:
    """What scenes share. Any thread may ask."""

    def __init__(self, cluster: Cluster, release: Release | None = None):
        self.cluster, self.release = cluster, release
        self._lock = threading.Lock()
        self._lines, self._scraped = [], 0.0

    def scene(self) -> "Scene":
        return Scene(self, f"case{next(_numbers)}")

    def writes(self) -> list:
        with self._lock:
            return self.cluster.audit.writes()

    def samples(self, **labels) -> list:
        """The reconcilers' samples with these labels. Callers share a scrape that began after they asked."""
        asked = time.monotonic()
        with self._lock:
            if self._scraped < asked:
                self._scraped = time.monotonic()
                pods = [pod for pod in self.release.pods("reconciler") if pod.ready]
                self._lines = [
                    line for pod in pods for line in pod.get("/metrics").data.decode().splitlines()
                ]
            lines = self._lines
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        text = "\n".join(line for line in lines if all(each in line for each in wanted))  # Parsing is slow.
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def ledger(self) -> dict:
        state = self.cluster.api.get("ConfigMap", f"{self.release.name}-state", self.release.namespace)
        return json.loads((state or {}).get("data", {}).get("state.json", "{}"))

    def plan(self, *arguments) -> dict:
        """`podspread plan`, by namespace and name."""
        plan = planned("--kubeconfig", self.cluster.kubeconfig, *arguments)
        return {(each["namespace"], each["name"]): each for each in plan["workloads"]}

    def check_health(self) -> None:
        with self._lock:
            assert self.cluster.audit.forbidden() == []
        assert "Traceback" not in self.release.logs()


class Scene:
    """Node names are short here, such as "a1", whose zone is "a". `node` gives the real name.

    Until `start`, the scheduler finds no node for the scene's pods, so that `place` decides where they run.
    """

    def __init__(self, stage: Stage, name: str):
        self.stage, self.cluster, self.api = stage, stage.cluster, stage.cluster.api
        self.name = self.cluster.add_namespace(name)
        self._pool, self._outside = {}, []

    def node(self, name: str) -> str:
        return f"{self.name}-{name}"

    def add_nodes(self, *names: str, labels=None, **options) -> None:
        for name in names:
            labelled = (labels or {}) | self._pool
            self.cluster.add_nodes(self.node(name), labels=labelled, **{"zone": name[0]} | options)
        self._outside += [] if self._pool else names

    def patch_node(self, name: str, patch: dict) -> None:
        self.api.patch("Node", self.node(name), patch)

    def fill(self, node: str, cpu) -> dict:
        """Take room, with a pod that no policy chooses."""
        labels = {objects.POLICY: "none"}
        return self.run(f"filler-{node}", node, cpu=cpu, labels=labels)

    def run(self, name: str, node: str, *, app=None, labels=None, **options) -> dict:
        """A pod without an owner, on that node."""
        labels = {"app": app or name} | (labels or {})
        return self.cluster.create(
            objects.pod(name, self.name, nodeName=self.node(node), labels=labels, **options)
        )

    def delete(self, item: dict) -> None:
        self.api.delete(item["kind"], *reversed(key_of(item)))

    def deployment(self, name="web", **options) -> dict:
        return objects.deployment(name, self.name, nodeSelector={POOL: self.name}, **options)

    def stateful_set(self, name="db", **options) -> dict:
        return objects.stateful_set(name, self.name, nodeSelector={POOL: self.name}, **options)

    def dns(self, build=objects.deployment, **options) -> dict:
        labels, pool = {"k8s-app": "kube-dns"}, {POOL: self.name}
        return build(f"{self.name}-dns", "kube-system", labels=labels, nodeSelector=pool, **options)

    def pod(self, name: str, **options) -> dict:
        return objects.pod(name, self.name, nodeSelector={POOL: self.name}, **options)

    def place(self, workload: dict, counts: dict[str, int]) -> dict:
        """Create a workload with so many replicas on each node, and those of the nodes that are missing."""
        self.add_nodes(*(name for name in counts if name not in self._outside))
        replicas = {"replicas": sum(counts.values())}
        made = self.cluster.create(workload | {"spec": workload["spec"] | replicas})
        self.bind(made, counts)
        return self.cluster.wait_until_whole(made)

    def bind(self, workload: dict, counts: dict[str, int]) -> None:
        self.cluster.bind(workload, [self.node(name) for name in Counter(counts).elements()])

    def open_pool(self) -> None:
        self._pool = {POOL: self.name}
        while self._outside:
            self.patch_node(self._outside.pop(), {"metadata": {"labels": self._pool}})

    def start(self, policy="default") -> None:
        self.open_pool()
        self.cluster.opt_in(self.name, policy)

    def wait_for_admission(self) -> None:
        """Until a new pod gets a zone rule, which takes both the namespace's label and the pool."""
        probe = self.pod("probe")
        wait_for(lambda: objects.ZONE in json.dumps(applied(self.api.create(probe, dry_run=True))))

    def hold_termination(self, workload: dict) -> list[dict]:
        """Its present pods, which will stay terminating until `let_go`."""
        return [self.cluster.annotate(pod, {GONE_AFTER: "never"}) for pod in self.cluster.pods(workload)]

    def victim(self, workload: dict) -> dict:
        """The one pod that is terminating, once there is one."""
        [pod] = wait_for(
            lambda: list(filter(objects.is_terminating, self.cluster.pods(workload, terminating=True)))
        )
        return pod

    def let_go(self, pod: dict) -> None:
        self.cluster.annotate(pod, {GONE_AFTER: "0"})

    @contextmanager
    def refusing_updates(self, pod: dict, message="no pod may change"):
        """An admission policy refuses podspread's changes to this namespace's pods. `pod` is any of them."""
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}
        here = {"matchLabels": {"kubernetes.io/metadata.name": self.name}}
        spec = {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
            "validations": [
                {"expression": "!request.dryRun && request.userInfo.username == 'admin'", "message": message}
            ],
        }
        policy = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": self.name}}
        self.cluster.create(policy | {"kind": "ValidatingAdmissionPolicy", "spec": spec})
        binding = {"policyName": self.name, "validationActions": ["Deny"]}
        self.cluster.create(policy | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
        wait_for(lambda: self._refuses_update(pod))
        yield
        self.api.delete("ValidatingAdmissionPolicyBinding", self.name)

    def by_node(self, workload: dict) -> dict[str, int]:
        return {node.removeprefix(self.node("")): n for node, n in self.cluster.by_node(workload).items()}

    def by_zone(self, workload: dict) -> dict[str, int]:
        return dict(Counter(node[0] for node in Counter(self.by_node(workload)).elements()))

    def landing(self, pod: dict) -> str:
        """The node of a pod, once it has one."""
        return wait_for(lambda: self.cluster.refresh(pod)["spec"].get("nodeName")).removeprefix(self.node(""))

    def writes(self) -> list:
        """podspread's, in this namespace."""
        return [it for it in self.stage.writes() if it.namespace == self.name]

    def evictions(self, workload: dict | None = None) -> list[str]:
        """The pods for which one was asked and not refused as outdated, from the audit log."""
        namespace, name = key_of(workload) if workload else (self.name, "")
        asked = (it for it in self.stage.writes() if it.resource == "pods/eviction" and it.status != 409)
        return [it.name for it in asked if it.namespace == namespace and it.name.startswith(name)]

    def events(self, reason="") -> list[dict]:
        events = self.cluster.events(self.name, reason=reason)
        return [it for it in events if it.get("reportingComponent") == "podspread"]

    def told(self, reason: str, kind="Deployment") -> str:
        """The message of the one such Event, once there is one."""
        [event] = wait_for(lambda: [it for it in self.events(reason) if it["involvedObject"]["kind"] == kind])
        return event["message"]

    def series(self, workload: dict) -> dict[tuple[str, str], float]:
        """Its metrics, by the end of their name and by their reason or topology key."""
        namespace, name = key_of(workload)
        found = {}
        for sample in self.stage.samples(namespace=namespace, workload=name):
            detail = sample.labels.get("reason") or sample.labels.get("topology_key", "")
            found[sample.name.removeprefix("podspread_workload_"), detail] = sample.value
        return found

    def rests(self, workload: dict, *reasons: str) -> None:
        """Wait until the reconciler reports that it has no move to make, for exactly these reasons."""
        wait_for(lambda: self._stands(workload, reasons, repairable="BackingOff" in reasons))

    def waits(self, workload: dict, *reasons: str) -> None:
        """Wait until the reconciler reports a move that is put off, for exactly these reasons."""
        wait_for(lambda: self._stands(workload, reasons, repairable=True))

    def ends(self, workload: dict, zones: dict[str, int], *reasons: str, evictions: int) -> None:
        wait_for(lambda: self.by_zone(workload) == zones)
        self.rests(workload, *reasons)
        found = self.by_zone(workload), len(self.evictions(workload))
        assert found == (zones, evictions), found

    def outlast_settling(self) -> None:
        """Wait until a new workload has settled and been moved, by when older ones have had their turn."""
        other = self.stage.scene()
        witness = other.place(other.deployment(), {"a1": 2, "b1": 0})
        other.start()
        other.ends(witness, {"a": 1, "b": 1}, evictions=1)

    def move_of(self, workload: dict) -> dict | None:
        """The record of its open move."""
        moves = self.stage.ledger().get("moves", {}).values()
        found = (
            it for it in moves if (it["workload"]["namespace"], it["workload"]["name"]) == key_of(workload)
        )
        return next(found, None)

    def describe(self) -> str:
        pods = [
            f"{it['metadata']['name']} {it['spec'].get('nodeName')}" for it in self.api.list("Pod", self.name)
        ]
        logged = self.stage.release.records(namespace=self.name)
        return "\n".join([f"--- {self.name}", *pods, *map(json.dumps, logged[-12:])])

    def _refuses_update(self, pod: dict) -> bool:
        try:
            self.api.call(
                "PUT", self.api.path("Pod", *reversed(key_of(pod))), self.cluster.refresh(pod), dryRun="All"
            )
        except ApiError as error:
            return error.status == 422
        return False

    def _stands(self, workload: dict, reasons: tuple[str, ...], *, repairable: bool) -> bool:
        series = self.series(workload)
        assert {reason for name, reason in series if name == "blocked"} == set(reasons), series
        assert (("repairable", "") in series) == repairable, series
        skewed = [
            value > series["allowed_skew", key] for (name, key), value in series.items() if name == "skew"
        ]
        return bool(reasons) or (bool(skewed) and not any(skewed) and not self.move_of(workload))


def key_of(item: dict) -> tuple[str, str]:
    return item["metadata"]["namespace"], item["metadata"]["name"]


def annotations_of(item: dict) -> dict:
    return item["metadata"].get("annotations", {})


def applied(pod: dict) -> dict:
    return json.loads(annotations_of(pod).get(APPLIED, "{}"))


def gates(pod: dict) -> list[str]:
    return [gate["name"] for gate in pod["spec"].get("schedulingGates", [])]


def owned(
    item: dict, api_version: str, kind: str, name: str, uid="11111111-2222-3333-4444-555555555555"
) -> dict:
    """The garbage collector leaves alone what belongs to a kind that the cluster does not serve."""
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}
    return item | {"metadata": item["metadata"] | {"ownerReferences": [owner]}}


def near(*terms, nodes=None, **options):
    """The keywords of a template whose required affinity terms are independent."""
    asked = {"podspread.dev/affinity-terms": "independent"}
    return {"annotations": asked, "affinity": builders.affinity(near=terms, nodes=nodes)} | options
