"""What `podspread dump` adds to a plain List, under a key of its own."""

from typing import Any

import msgspec

from podspread.policies.errors import InputError
from podspread.webhook.cluster.release.find_release import Installed

KEY = "podspread"
VERSION = 1


class DumpNote(msgspec.Struct, frozen=True):
    version: int
    time: str
    complete: tuple[str, ...]  # Each Kind.group that was listed in full, even if it had no objects.
    installed: Installed | None = None


def read_note(note: Any) -> DumpNote:
    if isinstance(note, dict) and note.get("version") != VERSION:
        version = repr(note.get("version"))[:20]
        raise InputError(f"it is a dump of version {version}, and this podspread reads version {VERSION}")
    try:
        return msgspec.convert(note, DumpNote)
    except msgspec.ValidationError as error:
        raise InputError(f"its key `{KEY}` is not as `podspread dump` writes it: {error}") from None
