import pytest

from podspread.policies import CannotPredict
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.scheduler.filters import VolumeAccess
from tests import builders as make
from tests.builders import attachment, csi_driver, csi_node, disk, in_zones, mounts, volume_claim
from tests.policies.scheduler.asking import EVERYWHERE, fits, new, running, snapshot_of, why_not
from tests.sandbox.objects import ZONE, node

POD = new(volumes=mounts("data"))
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
EBS, EBS_DRIVER = {"awsElasticBlockStore": {"volumeID": "vol-1"}}, "ebs.csi.aws.com"
NFS = {"nfs": {"server": "example.invalid", "path": "/"}}
SCRATCH = [{"name": "scratch", "ephemeral": {}}]
KUBECTL = ["Node", "Namespace", "Pod"]
NEIGHBOUR = [*disk("other"), running("db", "a1", volumes=mounts("other"))]
SHARER = running("cache", "a1", volumes=mounts("data"))

CASES = {
    "a volume without topology": (disk("data"), EVERYWHERE),
    "node affinity": (disk("data", nodes=in_zones("a", "c")), "a1 a2 c1"),
    "matchFields, which the scheduler ignores": (disk("data", nodes=make.on_node("a1")), EVERYWHERE),
    "a label with two zones": (disk("data", labels={ZONE: "b__c"}), "b1 c1"),
    "the old label, against the node's new one": (disk("data", labels={OLD_ZONE: "b"}), "b1"),
    "a node with no zone at all": ([*disk("data", labels={ZONE: "b"}), node("d1", zone=None)], "b1 d1"),
    "an in-tree volume where no node has a CSINode": (disk("data", source=EBS, nodes=in_zones("b")), "b1"),
    "a ReadWriteOncePod claim that is free": (disk("data", mode="ReadWriteOncePod"), EVERYWHERE),
    "one that is in use": ([*disk("data", mode="ReadWriteOncePod"), make.terminating(SHARER)], ""),
    "a free slot": ([*disk("data"), *NEIGHBOUR, csi_node("a1", 2)], EVERYWHERE),
    "no free slot": ([*disk("data"), *NEIGHBOUR, csi_node("a1", 1)], "a2 b1 c1"),
    "a driver without a limit": ([*disk("data"), *NEIGHBOUR, csi_node("a1", None)], EVERYWHERE),
    "another driver's limit": ([*disk("data"), csi_node("a1", 0, "other.example.com")], EVERYWHERE),
    "a volume that is there already": ([*disk("data"), SHARER, *NEIGHBOUR, csi_node("a1", 1)], EVERYWHERE),
    "an attachment without a pod": (
        [*disk("data"), *disk("old"), attachment("old", "a1"), csi_node("a1", 1)],
        "a2 b1 c1",
    ),
    "an attachment with its pod": (
        [*disk("data"), *NEIGHBOUR, attachment("other", "a1"), csi_node("a1", 2)],
        EVERYWHERE,
    ),
    "a neighbour's in-tree volume": (
        [
            *disk("data", source={"csi": {"driver": EBS_DRIVER, "volumeHandle": "vol-2"}}),
            *disk("other", source=EBS),
            NEIGHBOUR[-1],
            csi_node("a1", 1, EBS_DRIVER),
        ],
        "a2 b1 c1",
    ),
}


@pytest.mark.parametrize(("others", "expected"), CASES.values(), ids=CASES)
def test_a_bound_claim_decides_where_a_pod_fits(others, expected):
    assert fits(POD, *others) == expected


@pytest.mark.parametrize(
    ("others", "reason"),
    [
        (disk("data", nodes=in_zones("b")), "cannot reach the volume of PersistentVolumeClaim data"),
        ([], "cannot run the pod, as PersistentVolumeClaim data does not exist"),
        ([volume_claim("data")], "cannot run the pod, as PersistentVolume data does not exist"),
        ([make.terminating(volume_claim("data"))], "PersistentVolumeClaim data is being deleted"),
        ([volume_claim("data") | {"status": {"phase": "Lost"}}], "data has lost its volume"),
        ([*disk("data", mode="ReadWriteOncePod"), SHARER], "another uses its ReadWriteOncePod claim data"),
        ([*disk("data"), csi_node("a1", 0)], "cannot attach more disk.example.com volumes"),
    ],
)
def test_a_refusal_is_explained(others, reason):
    assert why_not(POD, "a1", *others).endswith(reason)


@pytest.mark.parametrize(
    ("pod", "others", "cause"),
    [
        (POD, [volume_claim("data", bound=False)], "data is unbound"),
        (new(volumes=SCRATCH), disk("new-scratch"), "new ephemeral volume"),
        (new(volumes=[{"name": "v"} | EBS]), [], "inline awsElasticBlockStore"),
        (
            POD,
            [*disk("data", source=EBS), csi_node("a1", 9, EBS_DRIVER)],
            "in-tree type awsElasticBlockStore",
        ),
        (POD, disk("data", source={"csi": {"driver": 5}}), "PersistentVolume data is unreadable"),
        (
            POD,
            disk("data", nodes=make.node_terms(make.expression(ZONE, "Near"))),
            "node selector is unreadable",
        ),
        (
            POD,
            [
                *disk("data", source={"csi": {"driver": EBS_DRIVER, "volumeHandle": "vol-2"}}),
                running("db", "a1", volumes=[{"name": "v"} | EBS]),
                csi_node("a1", 9, EBS_DRIVER),
            ],
            "db-a1 on a1 has inline disks",
        ),
    ],
)
def test_what_is_not_simulated_is_not_guessed(pod, others, cause):
    with pytest.raises(CannotPredict, match=cause):
        fits(pod, *others)


def test_an_unbound_claim_is_no_doubt_where_another_volume_rules_every_node_out():
    pod = new(volumes=mounts("later", "data"))
    others = [volume_claim("later", bound=False), *disk("data", nodes=in_zones("b"))]

    assert why_not(pod, "a1", *others) == "cannot reach the volume of PersistentVolumeClaim data"


def test_an_ephemeral_volume_that_the_pod_owns_already_counts_like_any_other():
    volume, claim = disk("new-scratch", nodes=in_zones("b"))
    claim = make.with_metadata(claim, ownerReferences=[{"kind": "Pod", "name": "new", "uid": "u1"}])

    assert fits(make.with_metadata(new(volumes=SCRATCH), uid="u1"), volume, claim) == "b1"


@pytest.mark.parametrize(
    ("others", "kind"),
    [
        ([], "PersistentVolumeClaim"),
        ([volume_claim("data")], "PersistentVolume"),
        ([*disk("data", nodes=in_zones("a")), *NEIGHBOUR, node("a2", cpu=0)], "CSINode"),
    ],
)
def test_a_kind_that_a_file_lacks_is_named_when_the_answer_depends_on_it(others, kind):
    with pytest.raises(CannotPredict, match=f"no {kind} objects"):
        fits(POD, *others, only=KUBECTL)


@pytest.mark.parametrize(
    ("pod", "others", "expected"),
    [
        (new(), [], EVERYWHERE),
        (new(cpu=99, volumes=mounts("data")), [], ""),
        (POD, [*disk("data", source=NFS, nodes=in_zones("a")), *NEIGHBOUR], "a1 a2"),
        (POD, disk("data", nodes=in_zones("a")), "a1 a2"),
        (POD, [*disk("data", nodes=in_zones("a")), *NEIGHBOUR], "a2"),
    ],
)
def test_a_file_from_kubectl_is_enough_where_no_limit_could_matter(pod, others, expected):
    assert fits(pod, *others, only=KUBECTL) == expected


@pytest.mark.parametrize(
    ("mode", "others", "anchor"),
    [("ReadWriteOnce", [SHARER], "data"), ("ReadWriteOnce", [], None), ("ReadWriteMany", [SHARER], None)],
)
def test_a_claim_for_one_node_that_another_pod_uses_is_an_anchor(mode, others, anchor):
    pod = running("web", "a1", volumes=mounts("data"))
    snapshot = snapshot_of(pod, *disk("data", mode=mode), *others)

    assert snapshot.filter(VolumeAccess).anchor(from_dict(pod)) == anchor


INSTALLED = [csi_node("a1", None), csi_node("a2", None, driver="other.example.com"), csi_node("b1", 5)]


@pytest.mark.parametrize(
    ("driver", "expected"),
    [
        ([csi_driver(preventPodSchedulingIfMissing=True)], "a1 b1"),
        ([csi_driver(preventPodSchedulingIfMissing=False)], EVERYWHERE),
        ([csi_driver()], EVERYWHERE),
        ([csi_driver("other.example.com", preventPodSchedulingIfMissing=True)], EVERYWHERE),
        ([], EVERYWHERE),
    ],
)
def test_a_driver_can_ask_that_its_volumes_stay_off_nodes_that_lack_it(driver, expected):
    others = [*disk("data"), *INSTALLED, *driver]

    assert fits(new(volumes=mounts("data")), *others, only=[]) == expected
    assert fits(new(), *others) == EVERYWHERE


def test_a_missing_driver_is_named_and_without_csi_nodes_not_guessed_at():
    pod, others = new(volumes=mounts("data")), [*disk("data"), csi_driver(preventPodSchedulingIfMissing=True)]

    assert why_not(pod, "a2 c1", *others, *INSTALLED) == "does not have the CSI driver disk.example.com"
    with pytest.raises(CannotPredict, match="no CSINode objects"):
        fits(pod, *others, only=[])
