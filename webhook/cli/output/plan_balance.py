"""What a plan's table says of the whole cluster's zones. It reads the plan's `zoneBalance`."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from podspread.webhook.cli.output.layout import Cell, change, paragraph, text

_MOST_REASONS = 2


def share_cells(balance: dict[str, Any], zone: str) -> list[Cell]:
    """The zone's share of the chosen pods, and of the room. Blank if none of its nodes counts."""
    if not (found := next((each for each in balance["zones"] if each["zone"] == zone), None)):
        return ["", ""]
    return [change(f"{found['now']:.0%}", f"{found['planned']:.0%}"), f"{found['room']:.0%}"]


def balance_lines(balance: dict[str, Any]) -> Iterator[Text]:
    """Nothing unless the balance is enabled, and has something to say."""
    if not balance["enabled"]:
        return
    tolerance = f"{balance['tolerance'] * 100:.0f} points"
    if not balance["zones"]:
        yield paragraph("Zone balance does nothing, as no Ready node without a taint has a zone.", indent=1)
    elif balance["blocked"]:
        yield paragraph(
            f"Zone balance: a zone stays more than {tolerance} from its share of the room.", indent=1
        )
    elif not balance["balanced"]:
        yield paragraph(f"Zone balance: the moves bring each zone within {tolerance} of its room.", indent=1)
    for block in balance["blocked"][:_MOST_REASONS]:
        yield paragraph(text(f"{block['reason']}: ", "yellow"), block["message"], indent=3, hang=2)
        yield paragraph(text(block["advice"], "cyan"), indent=5)
