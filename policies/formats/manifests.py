"""The objects in a document, which may be one object, a List, a typed list such as PodList, or an array."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import msgspec

from podspread.policies import kinds
from podspread.policies.errors import InputError

_CHART_PULLED = {"Pulled", "Digest"}  # `helm template` of an OCI chart can start with these two lines.
_SPELLINGS = {(kind.api_version, kind.name.lower()): kind.name for kind in kinds.CORE}


def objects_in(document: Any, *, closed: bool) -> Iterator[Any]:
    """Yield each object, as a dict with a kind or as the struct that a reader has already decoded.

    `closed` is true for JSON, whose closing bracket proves that the document was not truncated.
    """
    if isinstance(document, list):
        yield from _items(document, {}, closed=closed)
    elif is_list(document):
        _check_complete(document, closed=closed)
        yield from _items(document.get("items") or [], item_type(document), closed=closed)
    elif document is not None and not (isinstance(document, dict) and document.keys() == _CHART_PULLED):
        yield _checked(document)


def is_list(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    if _metadata(document).get("name"):  # Some charts name their Lists.
        return str(document.get("kind")).endswith("List") and isinstance(document.get("items"), list)
    return document.get("kind") == "List" or (
        "items" in document and isinstance(document["items"], list | None)
    )


def item_type(document: dict[str, Any]) -> dict[str, str]:
    """The apiVersion and kind that the items of a typed list leave out."""
    kind = str(document.get("kind") or "List").removesuffix("List")
    return {"apiVersion": str(document.get("apiVersion") or ""), "kind": kind} if kind else {}


def misspelt(obj: dict[str, Any]) -> str | None:
    """The core kind that was probably meant, if the object's kind differs only in case or punctuation."""
    letters = re.sub("[^a-z]", "", unicodedata.normalize("NFKC", obj["kind"][:60]).lower())
    meant = _SPELLINGS.get((str(obj.get("apiVersion")), letters))
    return meant if meant != obj["kind"] else None


def name_in(obj: dict[str, Any]) -> str:
    metadata = _metadata(obj)
    return "/".join(str(metadata[key])[:253] for key in ("namespace", "name") if metadata.get(key))


def _items(items: list[Any], typed: dict[str, str], *, closed: bool) -> Iterator[Any]:
    for each in items:
        if isinstance(each, msgspec.Struct):
            yield each
        else:
            item = msgspec.json.decode(each) if isinstance(each, bytes) else each
            yield from objects_in(typed | item if isinstance(item, dict) else item, closed=closed)


def _check_complete(document: dict[str, Any], *, closed: bool) -> None:
    # kubectl writes keys in order, so `kind` follows the last item.
    kind = str(document.get("kind") or "")
    if not closed and not kind.endswith("List"):
        if not "List".startswith(kind):
            raise InputError(f"it has items, but its kind is {kind[:60]!r}; did you mean List?")
        raise InputError("it has items, but not `kind: List`, which kubectl writes last; is it cut short?")
    if _metadata(document).get("continue"):
        raise InputError("it is cut short: it holds one page of a list (see metadata.continue)")


def _checked(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise InputError(f"expected Kubernetes objects as JSON or YAML, found {str(document)[:60]!r}")
    if not document.get("kind") or not isinstance(document["kind"], str):
        what = repr(name) if (name := name_in(document)) else f"the document with the keys {[*document][:3]}"
        raise InputError(f"{what[:300]} has no kind, so it is not a Kubernetes object")
    if (meant := misspelt(document)) is not None:
        raise InputError(f"there is no kind {document['kind'][:60]!r}; did you mean {meant}?")
    if document["kind"] == "Status" and document.get("status") == "Failure":
        raise InputError(f"it holds an error from the API server: {str(document.get('message'))[:300]}")
    return document


def _metadata(document: dict[str, Any]) -> dict[str, Any]:
    metadata = document.get("metadata")
    return metadata if isinstance(metadata, dict) else {}
