"""`kubectl podspread`, through the real kubectl. Neither running a plugin nor completing needs a cluster."""

import subprocess

import pytest

from tests.sandbox.tools import tool
from tests.webhook.cli.running import ENVIRONMENT, EXAMPLE, PODSPREAD, podspread


@pytest.fixture
def kubectl(tmp_path):
    def run(*words):
        environment = ENVIRONMENT | {"PATH": str(PODSPREAD.parent), "HOME": str(tmp_path)}
        return subprocess.run(
            [tool("kubectl"), *words], env=environment, capture_output=True, encoding="utf-8", timeout=120
        )

    return run


def test_it_passes_on_the_arguments_the_output_and_the_exit_code(kubectl):
    words = ["plan", "--cluster", EXAMPLE, "-n", "shop", "--check"]

    done = kubectl("podspread", *words)

    assert (done.returncode, done.stdout) == (1, podspread(*words, exits=1).stdout)


def test_the_help_calls_it_what_the_user_did(kubectl):
    assert kubectl("podspread", "drill", "--help").stdout.startswith("Usage: kubectl podspread drill ")


@pytest.mark.parametrize(
    ("words", "offered", "files"),
    [
        (["d"], ["drill", "dump"], False),
        (["drill", "--a"], ["--after-plan", "--all", "--apply"], False),
        (["drill", "--fail-on", ""], ["affected", "budget", "down", "stuck"], False),
        (["drill", "--lose", "z"], ["zone"], False),
        (["drill", "--output=h"], ["html"], False),
        (["plan", "--cluster", ""], [], True),
        (["plan", "--kubeconfig", ""], [], True),
        (["nonsense", "x"], [], False),
    ],
)
def test_it_completes_commands_options_values_and_files(kubectl, words, offered, files):
    *lines, directive = kubectl("__complete", "podspread", *words).stdout.splitlines()

    assert sorted(line.partition("\t")[0] for line in lines) == offered
    assert directive == (":0" if files else ":4")
