"""What a workload's template says besides placement, as digests that show whether a manifest changes it."""

from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from podspread.policies.model.decoding.decode import Json
from podspread.policies.model.objects import DEPLOYMENT, STATEFUL_SET, Object, Owner, OwnerRef

# The API server stores these as they are written, but for defaults that it adds and the form of a quantity.
_OF_A_CONTAINER = ("command", "args", "env", "envFrom", "livenessProbe", "readinessProbe", "startupProbe")
_OF_A_VOLUME = ("configMap", "secret", "projected")
_QUANTITY = "divisor"
_DEEPEST = 16  # No field of a template lies deeper.


class Contents(NamedTuple):
    """One digest for each value."""

    images: frozenset[str]
    settings: frozenset[str] | None = None  # A dump never has these: a password could be guessed from one.

    def is_changed_by(self, new: "Contents") -> bool:
        """A value that only the cluster has is no change: it may be a default, or another tool's."""
        has_new_settings = self.settings is not None and not self.settings.issuperset(new.settings or ())
        return has_new_settings or not new.images <= self.images


class TemplateContents(dict[OwnerRef, Contents]):
    def read(self, obj: Object, source: Json | Mapping[str, Any]) -> None:
        """Takes any object with what it was decoded from."""
        if isinstance(obj, Owner) and obj.ref.kind in (DEPLOYMENT, STATEFUL_SET):
            found = contents_of(source if isinstance(source, Mapping) else msgspec.json.decode(source))
            if found.images:  # A dump's templates have none.
                self[obj.ref] = found


def contents_of(workload: Mapping[str, Any]) -> Contents:
    images, settings = set(), set()
    for path, value in _values(workload, ()):
        match path:
            case ("spec", "template", "spec", "containers" | "initContainers", _, "image"):
                images.add(_digest(path, value))
            case ("spec", "template", "spec", "containers" | "initContainers", _, field, *rest):
                if field in _OF_A_CONTAINER and _QUANTITY not in rest:
                    settings.add(_digest(path, value))
            case ("spec", "template", "spec", "volumes", _, field, *rest):
                if field in _OF_A_VOLUME and _QUANTITY not in rest:
                    settings.add(_digest(path, value))
            case ("spec", "template", "metadata", "annotations", _):
                settings.add(_digest(path, value))
    return Contents(frozenset(images), frozenset(settings))


def _values(tree: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each value that is not empty, with its path. A list's item goes by its name, or else by its place."""
    if len(path) > _DEEPEST:
        return
    if isinstance(tree, Mapping):
        for key, branch in tree.items():
            yield from _values(branch, (*path, str(key)))
    elif isinstance(tree, list):
        for place, item in enumerate(tree):
            yield from _values(
                item, (*path, str(item.get("name", place) if isinstance(item, dict) else place))
            )
    elif tree:
        yield path, str(tree)


def _digest(path: tuple[str, ...], value: str) -> str:
    return blake2b(repr((path, value)).encode(), digest_size=8).hexdigest()
