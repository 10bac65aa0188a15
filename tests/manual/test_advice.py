"""What a message tells users to run is what the manual tells them."""

from podspread.webhook.cli.input.files import HOW_TO_DUMP
from tests.manual.pages import ROOT


def test_a_message_asks_kubectl_for_the_same_kinds_as_the_manual():
    command = HOW_TO_DUMP.split("`")[-2]

    assert command.startswith("kubectl get")
    assert f"\n{command} > " in (ROOT / "docs/reference/files.md").read_text()
