"""The `podspread` command. Each subcommand is the function of its name in the module of its name."""

import errno
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import click
from click.shell_completion import CompletionItem

from podspread.policies.errors import InputError
from podspread.webhook.cli.output.terminal import printable
from podspread.webhook.cluster.errors import ClusterError

# Listed here so that `--help`, completion and `plan` need not import a web server.
_COMMANDS = {
    "plan": "Show what is skewed, and which moves would repair it.",
    "drill": "Show what losing a zone or a node would do.",
    "preflight": "Show which drains would hang, before an upgrade.",
    "status": "Show whether podspread is healthy, and what it has moved.",
    "mutate": "Preview pods as admission would leave them.",
    "dump": "Write what plan, drill and preflight need, for a bug report.",
    "serve": "Run the admission webhook.",
    "reconcile": "Run the reconciler.",
    "cleanup": "Take back what would outlive an uninstall.",
}
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # As a shell reports SIGINT and SIGPIPE.
_OUTPUT_ERRORS = (errno.EPIPE, errno.EBADF, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        listed = [
            CompletionItem(it, help=text) for it, text in _COMMANDS.items() if it.startswith(incomplete)
        ]
        return listed + click.Command.shell_complete(self, ctx, incomplete)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        _fill_closed_streams()
        try:
            return super().main(*args, **kwargs)
        except OSError as error:  # Not even the message can be written. Exit 1 would read as a finding.
            if error.errno not in _OUTPUT_ERRORS:
                raise
            _discard(sys.stdout, sys.stderr)
            sys.exit(_Refusal.exit_code)

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _without_tracebacks():  # `--help` and `--version` print here.
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _without_tracebacks():
            return super().invoke(ctx)


def _fill_closed_streams() -> None:
    """Python makes a closed stream None. Output fails at the first write, so a server can run without it."""
    sys.stdin = sys.stdin or os.fdopen(os.open(os.devnull, os.O_RDONLY))
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")


def _discard(*streams: TextIO) -> None:
    """Python flushes once more on its way out, and a failure there would change the exit code."""
    for stream in streams:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except (InputError, ClusterError) as error:
        raise _Refusal(printable(str(error))) from None
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except OSError as error:
        if error.errno not in _OUTPUT_ERRORS:
            raise
        _discard(sys.stdout)
        if error.errno == errno.EPIPE:
            sys.exit(_BROKEN_PIPE)
        cause = "standard output is closed" if error.errno == errno.EBADF else error.strerror
        raise _Refusal(f"cannot write the output: {cause}") from None


@click.group("podspread", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="podspread", message="%(package)s %(version)s")
def main() -> None:
    """Keeps Kubernetes replicas apart: spread rules at admission, and evictions only when they help."""
