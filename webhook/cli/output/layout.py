"""Tables and paragraphs that fit the terminal. Importing this imports rich, so do it only to draw one."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile, islice, zip_longest
from typing import NamedTuple, TypeVar

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from podspread.webhook.cli.output.terminal import ARROW, printable, show

Cell = str | int | Text  # A column of numbers is aligned right.

BLANK = Text()
MOST_REMARKS = 3

_T = TypeVar("_T")
_Subjects = dict[tuple[str, str], list[str]]  # By message and advice.
_MOST_SUBJECTS = 4
_MOST_AT_RISK = 30
_MOST_HEALTHY = 10
_NARROWEST, _NARROW = 40, 50
_CONSOLE = Console()  # Only for wrapping.


class Heading(NamedTuple):
    """A line across a table, between its rows."""

    text: str
    style: str = "bold"
    indent: int = 0


Row = Sequence[Cell] | Heading


class Remark(NamedTuple):
    """Why something does not go well for a workload, and what to do about it."""

    subject: str
    reason: str
    message: str
    advice: str


def text(words: str, style: str = "") -> Text:
    """The words as they are: rich reads no markup in them, and control characters are spelled out."""
    return Text(printable(words), style=style)


def unbroken(words: str) -> Text:
    """Words that a table keeps on one line."""
    return Text(printable(words), no_wrap=True)


def paragraph(*parts: str | Text, indent: int = 0, hang: int = 0) -> Text:
    """Wrapped between words. Lines after the first are indented by `hang` more."""
    whole = Text.assemble(*map(_as_text, parts))
    lines = [whole] if indent + whole.cell_len <= _width() else _wrapped(whole, _width() - indent - hang)
    return Text.assemble(" " * indent, Text("\n" + " " * (indent + hang)).join(lines))


def columns(titles: Sequence[str], rows: Iterable[Row], *, indent: int = 0) -> Iterator[Text]:
    """A table without borders. Where the terminal is too narrow, cells wrap between words.

    A name that is too long for the first column gets a line of its own, above the rest of its row.
    `rich.Table` would break names, and has no heading that spans its columns.
    """
    rows = list(rows)
    numeric = [
        any(isinstance(row[at], int) for row in rows if not isinstance(row, Heading))
        for at in range(len(titles))
    ]
    lines = [row if isinstance(row, Heading) else list(map(_as_text, row)) for row in rows]
    if any(titles):
        lines.insert(0, [text(title, "underline") for title in titles])
    widths = _fitted(list(zip(*(it for it in lines if isinstance(it, list)), strict=True)), indent)
    for line in lines:
        yield from (
            [paragraph(text(line.text, line.style), indent=line.indent)]
            if isinstance(line, Heading)
            else _row(line, widths, numeric, indent)
        )


def section(
    heading: tuple[str, str], items: Sequence[_T], row: Callable[[_T], Row], *, healthy: bool
) -> list[Row]:
    """A title in its colour, and a row for each of the first workloads under it."""
    title, colour = heading
    return [
        Heading(title, f"bold {colour}"),
        *cut(items, row, most=_MOST_HEALTHY if healthy else _MOST_AT_RISK),
    ]


def cut(items: Sequence[_T], row: Callable[[_T], Row], *, most: int) -> list[Row]:
    """Rows for the first items, and how many are left out. A single one is not worth leaving out."""
    if len(items) <= most + 1:
        return list(map(row, items))
    return [*map(row, items[:most]), Heading(f" and {len(items) - most:,} more", "dim")]


def remarks(
    entries: Iterable[Remark], *, most: int = MOST_REMARKS, terse: bool = False, indent: int = 0
) -> Iterator[Text]:
    """Each reason, its first few messages with their subjects, and their advice.

    With `terse`, a reason that has one message is one paragraph, as the table above has its subjects.
    """
    for reason, subjects in _grouped(entries).items():
        if terse and len(subjects) == 1:
            [(message, advice)] = subjects
            title = text(f"{reason}: ", "bold yellow")
            yield paragraph(title, f"{message}. ", text(advice, "cyan"), indent=indent, hang=1)
        else:
            yield paragraph(text(reason, "bold yellow"), indent=indent)
            yield from _messages(subjects, most, indent + 1)


def _grouped(entries: Iterable[Remark]) -> dict[str, _Subjects]:
    grouped: dict[str, _Subjects] = {}
    for each in dict.fromkeys(entries):
        grouped.setdefault(each.reason, {}).setdefault((each.message, each.advice), []).append(each.subject)
    return grouped


def _messages(subjects: _Subjects, most: int, indent: int) -> Iterator[Text]:
    by_advice: dict[str, list[str]] = {}
    for (message, advice), its in islice(subjects.items(), most):
        more = f" ({len(its) - 1:,} more alike)" if len(its) > _MOST_SUBJECTS else ""
        by_advice.setdefault(advice, []).append(f"{its[0] if more else ', '.join(its)}{more}: {message}")
    for advice, lines in by_advice.items():
        yield from (paragraph(line, indent=indent, hang=2) for line in lines)
        if advice:
            yield paragraph(text(advice, "cyan"), indent=indent)
    if left_out := {subject for its in islice(subjects.values(), most, None) for subject in its}:
        yield paragraph(text(f"and {len(left_out):,} more for this reason", "dim"), indent=indent)


def change(before: object, after: object) -> Text:
    """A figure, or two with an arrow between them."""
    return unbroken(f"{before}" if before == after else f"{before} {ARROW} {after}")


def notes(warnings: Iterable[str]) -> list[Text]:
    return [paragraph(text("Note: ", "yellow"), each, hang=2) for each in warnings]


def draw(blocks: Iterable[Text]) -> None:
    """To standard output, as wide as `COLUMNS` or the terminal, or else 80 columns."""
    console = Console()
    with console.capture() as captured:
        console.print(*dropwhile(lambda block: block is BLANK, blocks), sep="\n", soft_wrap=True)
    show(line.rstrip() for line in captured.get().splitlines())


def _width() -> int:
    return max(shutil.get_terminal_size().columns, _NARROWEST)


def _gap() -> int:
    """Between columns."""
    return 1 if _width() < _NARROW else 2


def _fitted(by_column: list[tuple[Text, ...]], indent: int) -> list[int]:
    """Narrows the columns until they fit, in the order that harms least."""
    widths = [max(cell.cell_len for cell in column) for column in by_column]
    room = _width() - indent - _gap() * (len(widths) - 1)
    if sum(widths) <= room:
        return widths
    words = [max(map(_longest_word, column)) for column in by_column[1:]]
    half = _width() // 2
    for floors in ([half, *widths[1:]], [half, *words], [1, *words], [1] * len(widths)):
        while sum(widths) > room and (wide := [at for at, it in enumerate(widths) if it > floors[at]]):
            widths[max(wide, key=widths.__getitem__)] -= 1
    return widths


def _longest_word(cell: Text) -> int:
    return max(1, *map(cell_len, [cell.plain] if cell.no_wrap else cell.plain.split(" ")))


def _row(cells: list[Text], widths: list[int], numeric: list[bool], indent: int) -> Iterator[Text]:
    if cells[0] and _longest_word(cells[0]) > widths[0]:
        yield paragraph(cells[0], indent=indent)
        cells = [Text(), *cells[1:]]
    gap = " " * _gap()
    for parts in zip_longest(*map(_wrapped, cells, widths), fillvalue=BLANK):
        line: list[str | Text] = [" " * indent]
        for part, width, right in zip(parts, widths, numeric, strict=True):
            spaces = " " * (width - part.cell_len)
            line += (spaces, part, gap) if right else (part, spaces, gap)
        yield Text.assemble(*line)


def _wrapped(words: Text, width: int) -> Iterable[Text]:
    """As a last resort, even an `unbroken` cell wraps."""
    if words.cell_len <= width:
        return [words]
    lines = words.wrap(_CONSOLE, width, no_wrap=False)
    for line in lines:
        line.rstrip()
    return lines


def _as_text(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else text(f"{cell:,}" if isinstance(cell, int) else cell)
