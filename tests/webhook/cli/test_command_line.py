import os
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.webhook.cli.running import ENVIRONMENT, EXAMPLE, PODSPREAD, ROOT, podspread, refusal

MEMORY_CAP = ["sh", "-c", 'ulimit -v 500000 && exec "$@"', "sh"]
LAUGHS = "a0: &a0 [ha]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
MERGES = "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
STAIRS = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(500))


def test_the_version_is_the_distributions():
    assert podspread("--version").stdout == f"podspread {version('podspread')}\n"


def test_the_help_lists_every_command():
    commands = podspread("-h").stdout.partition("Commands:")[2].strip().splitlines()
    assert [line.split()[0] for line in commands] == [
        "plan",
        "drill",
        "preflight",
        "status",
        "mutate",
        "dump",
        "serve",
        "reconcile",
        "cleanup",
    ]


def test_planning_on_a_file_imports_neither_a_web_server_nor_the_kubernetes_client():
    imports = podspread("plan", "--cluster", EXAMPLE, within=[sys.executable, "-X", "importtime"]).stderr
    modules = {line.split()[-1] for line in imports.splitlines()}
    assert "msgspec" in modules
    assert modules.isdisjoint({"flask", "gunicorn", "kubernetes"})


WITHOUT_UNIX = """
import runpy, sys
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "pty", "resource", "termios", "tty", "gunicorn"]))
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize(
    "command",
    [["plan", "--cluster"], ["drill", "--cluster"], ["drill", "-o", "html", "--cluster"], ["mutate"]],
    ids=" ".join,
)
def test_the_commands_for_a_laptop_need_no_module_that_windows_lacks(command):
    file = "examples/workload.yaml" if command == ["mutate"] else EXAMPLE

    assert "web" in podspread(*command, file, within=[sys.executable, "-c", WITHOUT_UNIX]).stdout


def test_reading_a_kubeconfig_needs_no_module_that_windows_lacks():
    assert "no cluster to talk to" in refusal("plan", within=[sys.executable, "-c", WITHOUT_UNIX])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plan", "--cluster", "missing.json"], "missing.json: cannot read it: No such file"),
        (["mutate", "examples"], "examples: cannot read it: Is a directory"),
        (["mutate", "--config", "examples/workload.yaml"], "examples/workload.yaml: apiVersion: unknown key"),
        (
            ["plan", "--cluster", EXAMPLE, "--policy", "defualt"],
            "no policy 'defualt'; the configuration has default",
        ),
        (["plan", "--cluster", EXAMPLE, "--policy", "dns"], "chooses its own pods"),
        (["plan", "--cluster", EXAMPLE, "-n", "shpo"], "no namespace 'shpo'"),
        (["plan"], "no cluster to talk to"),
        (["dump"], "no cluster to talk to"),
        (["status"], "no cluster to talk to"),
        (["mutate"], "standard input: there is no Pod"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(arguments, message):
    assert message in refusal(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mutate", "--config", "a", "--values", "b"], "one --config or one --values"),
        (["mutate", "--cluster", "-"], "only one file can come from standard input"),
        (["mutate", "--values", "-"], "only one file can come from standard input"),
        (["plan", "--cluster", "a", "--context", "b"], "--context is for a live cluster"),
    ],
)
def test_options_that_contradict_each_other_are_refused(arguments, message):
    assert message in podspread(*arguments, exits=2).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(lambda: LAUGHS, "aliases expand past", id="aliases"),
        pytest.param(lambda: MERGES, "aliases expand past", id="merges"),
        pytest.param(lambda: STAIRS, "nested deeper", id="nesting by aliases"),
        pytest.param(lambda: "[" * 10**6, "nested deeper", id="YAML nesting"),
        pytest.param(lambda: '{"a":' * 10**5, "nested deeper", id="JSON nesting"),
        pytest.param(lambda: '{"items":[' + '{"a":' * 10**6, "nested deeper", id="large JSON nesting"),
        pytest.param(lambda: "a: " + "x" * (40 << 20), "one object is larger", id="YAML text"),
        pytest.param(lambda: "a: [" + "1," * 10**6, "one object is larger", id="YAML values"),
        pytest.param(lambda: '{"items":[{"a":"' + "x" * (40 << 20), "one object is larger", id="JSON text"),
        pytest.param(
            lambda: '{"items":[{"a":[' + "{}," * (10 << 20), "one object is larger", id="JSON values"
        ),
    ],
)
def test_a_file_past_a_limit_is_refused_under_a_memory_cap(tmp_path, content, message):
    (path := tmp_path / "cluster").write_text(content())
    assert message in refusal("plan", "--cluster", path, within=MEMORY_CAP)


def test_a_file_that_is_too_large_is_refused_unread(tmp_path):
    with (path := tmp_path / "sparse").open("wb") as file:
        file.truncate(9 << 30)
    assert "limit of 8,192 MB" in refusal("plan", "--cluster", path, within=MEMORY_CAP)
    assert "limit of 1 MB" in refusal("plan", "--values", "/dev/zero", within=MEMORY_CAP)


PRINTING = pytest.mark.parametrize(
    "arguments",
    [
        ["--version"],
        ["status", "--help"],
        ["plan", "--cluster", "examples/cluster.yaml"],
        ["plan", "-o", "json", "--cluster", "examples/cluster.yaml"],
        ["drill", "-o", "html", "--cluster", "examples/cluster.yaml"],
        ["mutate", "examples/workload.yaml", "--cluster", "examples/cluster.yaml"],
    ],
    ids=" ".join,
)


def closing(stream: int) -> list[str]:
    return ["sh", "-c", f'exec "$@" {stream}>&-', "sh"]


@PRINTING
def test_a_closed_standard_output_is_a_message_and_exit_2(arguments):
    done = podspread(*arguments, exits=2, within=closing(1))
    assert done.stderr.endswith("Error: cannot write the output: standard output is closed\n")


def test_a_closed_standard_input_is_empty_and_a_closed_standard_error_changes_nothing():
    assert "standard input: there is no Pod" in refusal("mutate", within=closing(0))
    plan = ["plan", "--cluster", EXAMPLE]
    assert podspread(*plan, within=closing(2)).stdout == podspread(*plan).stdout


@PRINTING
def test_a_reader_that_has_left_is_no_error_to_report(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"stdout": writer, "stderr": subprocess.PIPE}
    done = subprocess.run([PODSPREAD, *arguments], **streams, cwd=ROOT, env=ENVIRONMENT, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


@pytest.mark.parametrize("output", ["table", "json"])
def test_a_full_disk_is_not_taken_for_a_failed_check(output):
    full = ["sh", "-c", 'exec "$@" >/dev/full', "sh"]
    line = refusal("plan", "--cluster", EXAMPLE, "--check", "-o", output, within=full)
    assert line == "Error: cannot write the output: No space left on device"


@pytest.mark.parametrize("cluster", [EXAMPLE, os.devnull])
def test_a_full_disk_that_takes_no_message_either_is_still_exit_2(cluster):
    full = ["sh", "-c", 'exec "$@" >/dev/full 2>&1', "sh"]
    assert podspread("plan", "--cluster", cluster, "--check", exits=2, within=full).stderr == ""


def test_ctrl_c_ends_it_quietly(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with (
        subprocess.Popen(
            [PODSPREAD, "mutate", pipe],
            stderr=subprocess.PIPE,
            env=ENVIRONMENT,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
        ) as process,
        pipe.open("w"),  # Returns once the command has opened it too.
    ):
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (128 + signal.SIGINT, b"")
