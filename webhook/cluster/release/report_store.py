"""A release's report in each namespace. It is a custom resource, which the cluster may not serve."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from podspread.policies.kinds import Kind
from podspread.webhook.cluster.api import Api, ClusterError, Json, read_as
from podspread.webhook.cluster.errors import suppress_status
from podspread.webhook.cluster.kinds import CLUSTER_ROLE, REPORT_KINDS
from podspread.webhook.cluster.objects import Metadata, Object, identity_of
from podspread.webhook.cluster.ownership import OUR_LABELS
from podspread.webhook.installation import INSTALLATION_LABEL, Installation

Content = Mapping[str, Any]  # A report's fields, other than apiVersion, kind and metadata.


class NameTaken(ClusterError):
    """Someone else's report has the name of ours."""


class StoredReport(NamedTuple):
    metadata: Mapping[str, Any]
    content: Content

    @property
    def version(self) -> str:
        return str(self.metadata["resourceVersion"])


class ReportStore:
    """A report has its release's name. One of that name without the release's labels is someone else's."""

    def __init__(self, api: Api, installation: Installation) -> None:
        self._api, self._name = api, installation.name
        self._labels = OUR_LABELS | {INSTALLATION_LABEL: installation.name}

    def served(self) -> list[Kind]:
        """The kind to write comes first."""
        return [kind for kind in REPORT_KINDS if self._api.serves(kind)]

    def versions(self, kind: Kind) -> dict[str, str]:
        """The resourceVersion of each report of ours, by namespace. It may be a moment out of date."""
        found = map(_metadata, self._api.metadata_in_all_namespaces(kind, self._name))
        return {each.namespace: each.resource_version for each in found if self._is_ours(each)}

    def read(self, kind: Kind, namespace: str) -> StoredReport | None:
        """Raises NameTaken."""
        if not (found := self._api.get(kind, self._name, namespace=namespace)):
            return None
        if not self._is_ours(_metadata(found)):
            raise NameTaken(f"{kind.name} {namespace}/{self._name} lacks our labels, so it is someone else's")
        fields = read_as(dict[str, Any], found)
        content = {key: it for key, it in fields.items() if key not in ("apiVersion", "kind", "metadata")}
        return StoredReport(fields["metadata"], content)

    def write(self, kind: Kind, namespace: str, content: Content, *, over: StoredReport | None) -> str:
        """Returns the new resourceVersion. ApiError 409 if someone has written since `over` was read."""
        if over:
            written = self._api.update(kind, {"metadata": over.metadata, **content})
        else:
            metadata = {"name": self._name, "labels": self._labels, "ownerReferences": self._owners()}
            written = self._api.apply(kind, {"metadata": metadata, **content}, namespace=namespace)
        return identity_of(written).resource_version

    def delete(self, kind: Kind, namespace: str) -> bool:
        """Whether there was a report of ours."""
        found = self._api.metadata(kind, self._name, namespace=namespace)
        if not found or not self._is_ours(metadata := _metadata(found)):
            return False
        return self._api.delete(kind, self._name, namespace=namespace, uid=metadata.uid)

    def _owners(self) -> list[dict[str, str]]:
        """The chart has this role only while reports are written. So Kubernetes deletes them when no
        reconciler is left to. Without the chart, they have no owner.
        """
        name = f"{self._name}-report-reader"
        with suppress_status(403):
            if found := self._api.metadata(CLUSTER_ROLE, name):
                kind = {"apiVersion": CLUSTER_ROLE.api_version, "kind": CLUSTER_ROLE.name}
                return [kind | {"name": name, "uid": _metadata(found).uid}]
        return []

    def _is_ours(self, metadata: Metadata) -> bool:
        return self._labels.items() <= metadata.labels.items()


def _metadata(found: Json) -> Metadata:
    return read_as(Object, found).metadata
