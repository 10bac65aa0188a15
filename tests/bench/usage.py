"""What a command costs, as the kernel counts it."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

PODSPREAD = Path(sys.executable).with_name("podspread")
MB = 1e6

# A child inherits its parent's peak, so a small parent stands between this process and the command.
_METER = """
import os, sys
_, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(f"\\n{used.ru_utime + used.ru_stime} {used.ru_maxrss * 1024}", end="", file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Row(NamedTuple):
    what: str
    figure: str
    target: str
    met: bool


class Usage(NamedTuple):
    cpu: float
    megabytes: float
    output: bytes


def measure(*command, exits=(0,)) -> Usage:
    done = subprocess.run([sys.executable, "-IS", "-c", _METER, *map(str, command)], capture_output=True)
    assert done.returncode in exits, done.stderr[-2000:].decode()
    cpu, peak = map(float, done.stderr.rpartition(b"\n")[2].split())
    return Usage(cpu, peak / MB, done.stdout)


def in_turns(commands: dict[str, list], rounds: int, *, exits=(0,)) -> dict[str, Usage]:
    """Return each command's median CPU and peak memory. They take turns, so noise affects all alike."""
    runs = [
        {name: measure(*command, exits=exits) for name, command in commands.items()} for _ in range(rounds)
    ]
    return {name: _summary([each[name] for each in runs]) for name in commands}


def _summary(runs: list[Usage]) -> Usage:
    return sorted(runs)[len(runs) // 2]._replace(megabytes=max(run.megabytes for run in runs))


def ratio_row(what: str, ours: Usage, theirs: Usage, of: str, most: float) -> Row:
    ratio = ours.cpu / theirs.cpu
    figure = f"{ratio:.2f} x {of} ({ours.cpu:.1f} s against {theirs.cpu:.1f} s)"
    return Row(what, figure, f"at most {most:.3g} x", ratio <= most)


def memory_row(what: str, megabytes: float, most: int) -> Row:
    return Row(what, f"{megabytes:.0f} MB", f"at most {most} MB", megabytes <= most)
