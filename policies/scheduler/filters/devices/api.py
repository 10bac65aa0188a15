"""The fields that we read of the `resource.k8s.io/v1` kinds."""

from typing import Any, NamedTuple

import msgspec

from podspread.policies.kinds import Kind
from podspread.policies.model import Taint, Toleration
from podspread.policies.scheduler.filters.catalog import Fields, Metadata, Reference, fields_of

VERSION = "resource.k8s.io/v1"


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


class Attribute(Fields, frozen=True):
    number: int | None = msgspec.field(default=None, name="int")
    flag: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None
    ints: list[int] | None = None
    bools: list[bool] | None = None
    strings: list[str] | None = None
    versions: list[str] | None = None


class Capacity(Fields, frozen=True):
    value: str | int | float


class Device(Fields, frozen=True):
    name: str
    attributes: dict[str, Attribute] = msgspec.field(default_factory=dict)
    capacity: dict[str, Capacity] = msgspec.field(default_factory=dict)
    node_name: str = ""
    node_selector: dict[str, Any] | None = None
    all_nodes: bool = False
    taints: tuple[Taint, ...] = ()
    node_allocatable_resources: Fields | None = None
    node_allocatable_resource_mappings: Fields | None = None  # Its name in Kubernetes 1.36.
    consumes_counters: tuple[Fields, ...] = ()
    allow_multiple_allocations: bool = False
    binding_conditions: tuple[str, ...] = ()


class Pool(Fields, frozen=True):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(Fields, frozen=True):
    driver: str
    pool: Pool
    node_name: str = ""
    node_selector: dict[str, Any] | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    skip_node_operations: tuple[str, ...] = ()


class Slice(Fields, frozen=True):
    api_version: str
    spec: SliceSpec


class Cel(Fields, frozen=True):
    expression: str


class Selector(Fields, frozen=True):
    cel: Cel


class ClassSpec(Fields, frozen=True):
    extended_resource_name: str = ""
    selectors: tuple[Selector, ...] = ()


class DeviceClass(Fields, frozen=True):
    metadata: Metadata
    spec: ClassSpec = ClassSpec()


class ExactRequest(Fields, frozen=True):
    device_class_name: str
    selectors: tuple[Selector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    capacity: Fields | None = None
    tolerations: tuple[Toleration, ...] = ()


class Request(Fields, frozen=True):
    name: str = ""
    exactly: ExactRequest | None = None


class Requests(Fields, frozen=True):
    requests: tuple[Request, ...] = ()
    constraints: tuple[Fields, ...] = ()


class ClaimSpec(Fields, frozen=True):
    devices: Requests = Requests()


class Result(Fields, frozen=True):
    driver: str
    pool: str
    device: str
    tolerations: tuple[Toleration, ...] = ()
    admin_access: bool = False


class Results(Fields, frozen=True):
    results: tuple[Result, ...] = ()


class Allocation(Fields, frozen=True):
    devices: Results = Results()
    node_selector: dict[str, Any] | None = None


class ClaimStatus(Fields, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Reference, ...] = ()


class Claim(Fields, frozen=True):
    metadata: Metadata
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class TemplateSpec(Fields, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class Template(Fields, frozen=True):
    spec: TemplateSpec = TemplateSpec()


class TaintSelector(Fields, frozen=True):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    device_class_name: str = ""  # This and `selectors` existed up to Kubernetes 1.34.
    selectors: tuple[Fields, ...] = ()


class TaintRuleSpec(Fields, frozen=True):
    taint: Taint
    device_selector: TaintSelector | None = None


class TaintRule(Fields, frozen=True):
    metadata: Metadata
    spec: TaintRuleSpec


SLICE = Kind(VERSION, "ResourceSlice", "resourceslices", namespaced=False, fields=fields_of(Slice))
CLASS = Kind(VERSION, "DeviceClass", "deviceclasses", namespaced=False, fields=fields_of(DeviceClass))
CLAIM = Kind(VERSION, "ResourceClaim", "resourceclaims", fields=fields_of(Claim))
TEMPLATE = Kind(VERSION, "ResourceClaimTemplate", "resourceclaimtemplates", fields=fields_of(Template))
TAINT_RULE = Kind(
    VERSION,
    "DeviceTaintRule",
    "devicetaintrules",
    namespaced=False,
    older_versions=("resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"),
    fields=fields_of(TaintRule),
)
