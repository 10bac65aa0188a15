"""What `--apply` adds to the end of a table."""

from collections.abc import Iterator

from rich.text import Text

from podspread.policies.applying.verdict import Verdict
from podspread.webhook.cli.output.layout import BLANK, paragraph, text
from podspread.webhook.cli.output.terminal import some

_MOST_FORCED, _MOST_BY_CHANCE = 20, 5


def verdict_table(verdict: Verdict) -> Iterator[Text]:
    yield BLANK
    forced = verdict.forced
    yield paragraph(text(f"The manifests {'add or worsen:' if forced else 'force no new risk.'}", "bold"))
    for each in forced[:_MOST_FORCED]:
        yield paragraph(text(f"- {each.subject} ({each.check}): {each.message}"))
    if len(forced) > _MOST_FORCED:
        yield paragraph(text(f"And {len(forced) - _MOST_FORCED:,} more, which -o json lists."))
    if line := left_to_chance(verdict):
        yield paragraph(text(line))


def left_to_chance(verdict: Verdict) -> str:
    """What is forced for another topology key is not named twice."""
    forced = {(each.subject, each.check) for each in verdict.forced}
    others = (each for each in verdict.by_chance if (each.subject, each.check) not in forced)
    found = list(dict.fromkeys(f"{each.subject} ({each.check})" for each in others))
    return f"Left to chance, as no rule decides it: {some(found, most=_MOST_BY_CHANCE)}." if found else ""
