"""`podspread dump`: a cluster as a file."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import click
import msgspec
from msgspec.structs import replace

from podspread.policies.errors import InputError
from podspread.policies.formats.redaction import can_be_dumped, redacted
from podspread.policies.kinds import FOR_DUMP, OWNERS, POD, SERVICE, distinct
from podspread.policies.model.decoding.decode import decode
from podspread.policies.moves.ledger import Ledger
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.webhook.cli.input.dump_format import FIELDS, KEY, VERSION, DumpNote, shareable
from podspread.webhook.cli.options import cluster_options, which_installation_option
from podspread.webhook.cli.output.terminal import Progress, ascii_json, note
from podspread.webhook.cluster.api import Api, connect
from podspread.webhook.cluster.list_all import listings
from podspread.webhook.cluster.release.find_release import Hidden, Installed, find_installed


@click.command()
@click.option(
    "--image-digests",
    is_flag=True,
    help="Let --apply see a new image. Whoever has the dump can then confirm a guess at an image's name.",
)
@cluster_options
@which_installation_option
def dump(
    *, image_digests: bool, kubeconfig: str | None, context: str | None, installation: str | None
) -> None:
    """Write what plan, drill and preflight need, for a bug report.

    It has names, labels and what decides a placement, but no images, environment, commands or unrelated
    annotations. It only reads.
    """
    api = connect(kubeconfig=kubeconfig, context=context)
    installed = None
    with suppress(Hidden):
        if found := find_installed(api, which=installation):
            installed = _without_messages(found)
    time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    complete: set[str] = set()
    unlisted: dict[str, str] = {}
    seen = Snapshot()  # Only the Services, and what the pods run.
    # The List opens with its first item, so that a cluster which refuses us leaves no half of a file.
    before = b'{"apiVersion":"v1","kind":"List","items":[\n'
    for item in _items(api, complete, unlisted, seen, contents=image_digests):
        sys.stdout.buffer.write(before + ascii_json(item))
        before = b",\n"
    known = (*sorted(complete - unlisted.keys()), *FIELDS)
    images = tuple((ref, tuple(sorted(each.images))) for ref, each in seen.contents.items())
    ending = msgspec.json.encode(DumpNote(VERSION, time, known, installed, shareable(seen), unlisted, images))
    sys.stdout.buffer.write(b'\n],"%b":%b}\n' % (KEY.encode(), ascii_json(ending)))


def _without_messages(installed: Installed) -> Installed:
    try:
        return replace(installed, ledger=Ledger.loads(installed.ledger).without_messages().dumps())
    except InputError as error:
        note(f"Left out open moves and back-offs, as {error}.")
        return replace(installed, ledger="")


def _items(
    api: Api, complete: set[str], unlisted: dict[str, str], seen: Snapshot, *, contents: bool
) -> Iterator[bytes]:
    every = distinct((*Snapshot().kinds, *FOR_DUMP))
    wanted = list(filter(can_be_dumped, every))
    handles: dict[str, str] = {}
    if unfit := sorted(kind.plural for kind in every if kind not in wanted):
        note(f"Left out, as their plugin does not list the `fields` to keep: {', '.join(unfit)}.")
    with Progress(enabled=not sys.stdout.isatty()) as progress:
        for kind, items in listings(api, wanted, unlisted, progress=progress.reading):
            complete.add(kind.qualified)
            for item in items:
                yield redacted(kind, item, handles)
                if kind == POD:
                    seen.programs.read(decode(kind, item), item)
                elif kind == SERVICE:
                    seen.put(decode(kind, item))
                elif contents and kind in OWNERS:
                    seen.contents.read(decode(kind, item), item)
    for kind in wanted:
        if cause := unlisted.get(kind.qualified):
            note(f"Left out {kind.plural}, as {cause}.")
