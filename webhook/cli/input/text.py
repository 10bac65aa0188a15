"""Reads a file, or standard input, in chunks of UTF-8."""

import codecs
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from itertools import chain

from podspread.policies.errors import InputError

STANDARD_INPUT = "-"
PIECE = 1 << 20
MAX_FILE = 8 << 30

_SUFFIXES = (".json", ".yaml", ".yml")
_CUT_SHORT = ("unexpected end of data", "truncated data")


def name_of(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def files_in(paths: Iterable[str]) -> list[str]:
    """A folder stands for the JSON and YAML files in and below it, less hidden ones."""
    return [each for path in paths for each in (_below(path) if _is_folder(path) else [path])]


@contextmanager
def reading(
    path: str, *, limit: int = MAX_FILE, sieve: Callable[[Iterator[bytes]], Iterator[bytes]] = iter
) -> Iterator[Iterator[bytes]]:
    """Yield the chunks of the file. Any InputError raised inside the block gets the name of the file.

    `sieve` drops parts of the file, which need not be text. It runs again on what UTF-16 has turned into.
    """
    from_input = path == STANDARD_INPUT
    try:
        if from_input and os.isatty(0):
            raise InputError("it is a terminal; name a file, or pipe one in")
        with open(0 if from_input else path, "rb", closefd=not from_input) as file:
            yield sieve(_as_utf8(sieve(_pieces(file, limit))))
    except InputError as error:
        raise InputError(f"{name_of(path)}: {error}") from None
    except UnicodeError as error:
        cut = isinstance(error, UnicodeDecodeError) and error.reason in _CUT_SHORT
        cause = "it is cut short" if cut else "it is not UTF-8 or UTF-16 text; unpack it, or save it as UTF-8"
        raise InputError(f"{name_of(path)}: {cause}") from None
    except MemoryError:
        raise InputError(f"{name_of(path)}: there is not enough memory to read it") from None
    except OSError as error:
        raise InputError(f"{name_of(path)}: cannot read it: {error.strerror}") from None


def text_of(pieces: Iterable[bytes]) -> str:
    return b"".join(pieces).decode()


def _is_folder(path: str) -> bool:
    return path != STANDARD_INPUT and os.path.isdir(path)


def _below(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot read it: {error.strerror}")

    found: list[str] = []
    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = (name for name in folders if not name.startswith("."))
        shown = (name for name in files if not name.startswith("."))
        found += (os.path.join(parent, name) for name in shown if name.lower().endswith(_SUFFIXES))
    if not found:
        raise InputError(f"{folder}: the folder has no .json, .yaml or .yml file")
    return sorted(found)


def _pieces(file: BufferedReader, limit: int) -> Iterator[bytes]:
    size, taken = os.fstat(file.fileno()).st_size, 0
    while piece := file.read(PIECE):
        taken += len(piece)
        if max(size, taken) > limit:
            raise InputError(f"it is larger than the limit of {limit >> 20:,} MB")
        yield piece


def _as_utf8(pieces: Iterator[bytes]) -> Iterator[bytes]:
    first = next(pieces, b"")
    encoding = json.detect_encoding(first)
    decoder = codecs.getincrementaldecoder(encoding)()
    for piece in filter(None, chain([first], pieces)):
        if encoding == "utf-8" and piece.isascii() and not decoder.getstate()[0]:
            yield piece  # `codecs.iterdecode` copies each piece: a dump of 89 MB then peaks at 72 MB, not 63.
        elif text := decoder.decode(piece):
            yield text.encode()
    decoder.decode(b"", final=True)
