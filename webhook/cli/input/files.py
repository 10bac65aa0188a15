"""Files of Kubernetes objects: a cluster for `--cluster`, or manifests for `mutate`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from podspread.policies import kinds
from podspread.policies.errors import InputError
from podspread.policies.formats.cluster_info import without_logs
from podspread.policies.formats.documents import looks_like_json, read_documents
from podspread.policies.formats.json_stream import read_large_json
from podspread.policies.formats.manifests import is_list, item_type, misspelt, objects_in
from podspread.policies.formats.yaml_stream import read_yaml
from podspread.policies.model import Extra, Object, Owner, Pod
from podspread.policies.model.decoding.decode import decode, decode_array, from_dict, to_json
from podspread.policies.model.programs.contents import Contents
from podspread.policies.scheduler.snapshot import Snapshot, kind_of
from podspread.webhook.cli.input.dump_format import KEY, DumpNote, migrate, read_note
from podspread.webhook.cli.input.text import files_in, name_of, reading, text_of
from podspread.webhook.cluster.list_all import without_collection

MAX_MANIFESTS = 16 << 20
MAX_OBJECTS = 1_000_000
HOW_TO_DUMP = (
    "`podspread dump`, or `kubectl get nodes,ns,pods,deploy,rs,sts,ds,pv,pvc,pdb,svc,netpol,quota,hpa,jobs,"
    "mutatingwebhookconfigurations,validatingwebhookconfigurations -A -o json`"
)

_PIECES_READ_WHOLE = 4  # Only files this small are checked for duplicate JSON keys: it is ten times slower.


class ClusterFiles(NamedTuple):
    snapshot: Snapshot
    note: DumpNote | None  # Only `podspread dump` writes one.
    cluster_info_namespaces: int  # How many namespaces `kubectl cluster-info dump` went through.


def read_snapshot(path: str) -> Snapshot:
    """Read a cluster for admission, which needs only its nodes."""
    return read_cluster_files([path]).snapshot


def read_cluster_files(
    paths: Sequence[str], *, also: Iterable[kinds.Kind] = (), programs: bool = False, contents: bool = False
) -> ClusterFiles:
    """Files and folders, as one cluster. Keeps the snapshot's own kinds, and `also` these."""
    loader = _Loader(also, programs=programs, contents=contents)
    with without_collection():
        for path in files_in(paths):
            with reading(path, sieve=without_logs) as pieces:
                loader.load(pieces)
        if kinds.NODE.qualified not in loader.seen:
            lack = "has no nodes" if loader.seen else "holds no objects of a cluster"
            raise InputError(f"{', '.join(map(name_of, paths))}: it {lack}; make it with {HOW_TO_DUMP}")
        if loader.note:
            migrate(loader.snapshot, loader.note)
            loader.snapshot.programs.update(loader.note.programs if programs else ())
            for ref, images in loader.note.image_digests:
                loader.snapshot.contents.setdefault(ref, Contents(frozenset(images)))
    complete, unlisted = (loader.note.complete, loader.note.unlisted) if loader.note else ((), {})
    # Another file may make up for what a dump could not list.
    unlisted = {kind: cause for kind, cause in unlisted.items() if kind not in loader.seen_beside_dump}
    loader.snapshot.know_only((*loader.seen, *complete), unlisted=unlisted)
    return ClusterFiles(loader.snapshot, loader.note, loader.event_lists)


def read_manifests(pieces: Iterable[bytes]) -> list[dict[str, Any]]:
    text = text_of(pieces)
    return list(objects_in(read_documents(text), closed=looks_like_json(text)))


class _Loader:
    def __init__(self, also: Iterable[kinds.Kind], *, programs: bool, contents: bool) -> None:
        self.snapshot = Snapshot()
        # These read what decoding drops.
        self._readers = [self.snapshot.programs.read] * programs + [self.snapshot.contents.read] * contents
        self.note: DumpNote | None = None
        self.seen: set[str] = set()
        self.seen_beside_dump: set[str] = set()
        self._wanted = {kind.qualified for kind in (*self.snapshot.kinds, *also)}
        self._count = 0
        self.event_lists = 0  # `kubectl cluster-info dump` starts each namespace with one.
        self._event_lists_before = 0
        self._files = 0
        self._finished: dict[tuple[str, str], Pod] = {}

    def load(self, pieces: Iterator[bytes]) -> None:
        self._files += 1
        self._event_lists_before = self.event_lists
        start = list(islice(pieces, _PIECES_READ_WHOLE + 1))
        if not start:  # As when the command that was to write it has failed.
            raise InputError(f"it is empty, and so holds no objects; make it with {HOW_TO_DUMP}")
        is_json = looks_like_json(start[0][:4096].decode("latin-1"))
        documents: Iterable[Any]
        if len(start) <= _PIECES_READ_WHOLE:
            documents = read_documents(text_of(start), self._decode_early)
        elif is_json:
            documents = read_large_json(chain(start, pieces), self._decode_run)
        else:
            documents = read_yaml(chain(start, pieces), self._decode_early)
        for document in documents:
            before, self.seen = self.seen, set()
            self._add(document, closed=is_json)
            if not (is_list(document) and KEY in document):
                self.seen_beside_dump |= self.seen
            self.seen |= before

    def _add(self, document: Any, *, closed: bool) -> None:
        if is_list(document) and KEY in document:
            note = read_note(document[KEY])
            if self.note not in (None, note):
                raise InputError("there are two dumps; keep one")
            self.note = note
        for each in objects_in(document, closed=closed):
            if obj := self._decode(each) if isinstance(each, dict) else each:
                self._put(obj)
        if is_list(document) and (typed := item_type(document)):
            self._saw_list_of(kinds.qualified(typed["apiVersion"], typed["kind"]))

    def _saw_list_of(self, kind: str) -> None:
        self.event_lists += kind == "Event"
        if kind in self._wanted and kind not in (kinds.NODE.qualified, kinds.NAMESPACE.qualified):
            self.seen.add(kind)

    def _put(self, obj: Object) -> None:
        if (kind := "Pod" if type(obj) is Pod else kind_of(obj)) not in self._wanted:
            return
        other = self.snapshot.counterpart(obj)
        if type(obj) is Pod and (obj.finished or self._finished):  # A snapshot keeps no finished pod.
            other = other or self._finished.get((obj.namespace, obj.name))
            if obj.finished:
                self._finished[obj.namespace, obj.name] = obj
        if other and other != obj:
            self._refuse_second_version(obj)
        self.seen.add(kind)
        self.snapshot.put(obj)

    def _refuse_second_version(self, obj: Object) -> None:
        """Two versions are of two moments, or of two clusters, and a mix of those may never have existed.

        But `kubectl cluster-info dump` lists kube-system twice if that is the current namespace.
        """
        if self.event_lists - self._event_lists_before > 1:
            return
        where = "it has" if self._files == 1 else "with the files before it, there are"
        raise InputError(f"{where} two different versions of {_describe(obj)}; keep one")

    def _decode(self, obj: dict[str, Any]) -> Object | None:
        self._tally(1)
        version = obj.get("apiVersion")
        if isinstance(version, str) and version and kinds.qualified(version, obj["kind"]) not in self._wanted:
            return None
        decoded = from_dict(obj)
        for read in self._readers:
            read(decoded, obj)
        return decoded

    def _decode_early(self, item: Any) -> Any:
        """Decode a YAML item at once, to save memory. If that fails, keep it as JSON until the List ends."""
        if (
            isinstance(item, dict)
            and isinstance(item.get("kind"), str)
            and not (is_list(item) or misspelt(item))
        ):
            with suppress(InputError):
                return self._decode(item)
        self._tally(1)
        return to_json(item)

    def _decode_run(self, run: bytes, document: dict[str, Any]) -> list[Object]:
        if typed := item_type(document):
            kind = kinds.Kind(typed["apiVersion"], typed["kind"], plural="")
            objects = [decode(kind, item) for item in msgspec.json.decode(run, type=list[msgspec.Raw])]
        else:
            objects = decode_array(run)
        self._tally(len(objects))
        if self._readers:
            for obj, item in zip(objects, msgspec.json.decode(run, type=list[msgspec.Raw]), strict=True):
                for read in self._readers:
                    read(obj, item)
        return [each for each in objects if type(each) is not Extra or each.kind in self._wanted]

    def _tally(self, objects: int) -> None:
        self._count += objects
        if self._count > MAX_OBJECTS:
            raise InputError(f"it holds more than the limit of {MAX_OBJECTS:,} objects")


def _describe(obj: Object) -> str:
    if isinstance(obj, Owner):
        return str(obj.ref)
    name = "/".join(filter(None, (getattr(obj, "namespace", ""), obj.name)))
    return f"{kind_of(obj).partition('.')[0]} {name}"
