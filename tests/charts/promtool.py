"""Series that podspread exports, and `promtool test rules` to query them."""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.sandbox.tools import FRUGAL_GO, tool

MINUTE, HOUR, DAY = 60, 3600, 86400
WEB = 'namespace="shop",kind="Deployment",workload="web"'
DNS = 'namespace="kube-system",kind="Deployment",workload="coredns"'
TIMESTAMP = "drill_timestamp_seconds"


def drilled(every=5, *, zones=3, nodes=6, spot=0):
    """A drill ends every so many minutes, for two days."""
    return {
        TIMESTAMP: " ".join(f"{start * MINUTE + 1}x{every - 1}" for start in range(0, 2 * 1440, every)),
        'drill_losses{loss="zone"}': zones,
        'drill_losses{loss="node"}': nodes,
        'drill_losses{loss="spot"}': spot,
        "drill_omitted_series": 0,
    }


def at_risk(risk, loss="zone", workload=WEB, values=1):
    return {f'workload_at_risk{{{workload},loss="{loss}",risk="{risk}"}}': values}


def cluster_loses(reason, loss="zone", values=1):
    return {f'cluster_at_risk{{loss="{loss}",reason="{reason}"}}': values}


def lacks_room(autoscaler="false"):
    return {f'cluster_lacks_room{{loss="zone",autoscaler="{autoscaler}"}}': 1}


def not_drilled(reason):
    return {f'workload_not_drilled{{{WEB},reason="{reason}"}}': 1}


def blocks_drain(reason="DisruptionBudget", values=1):
    return {f'workload_blocks_drain{{{WEB},reason="{reason}"}}': values}


def lone(workload):
    return {f"workload_single_replica{{{workload}}}": 1}


def accepted(workload):
    return {f"workload_risk_accepted{{{workload}}}": 1}


def labelled(series: dict, label: str) -> dict:
    return {(f"{it[:-1]},{label}}}" if "{" in it else f"{it}{{{label}}}"): series[it] for it in series}


def assert_gives(series: dict, queries: list[tuple[str, int, dict[str, float]]], rules=None):
    """Each query has a time in seconds, and the value of each set of labels that it then gives.

    Series are constants, or in promtool's notation with one value a minute. None is no series.
    """
    minutes = max(time for _, time, _ in queries) // MINUTE
    test = {
        "interval": "1m",
        "input_series": [
            {"series": f"podspread_{name}", "values": it if isinstance(it, str) else f"{it}x{minutes}"}
            for name, it in series.items()
            if it is not None
        ],
        "promql_expr_test": [
            {
                "expr": query,
                "eval_time": f"{time}s",
                "exp_samples": [{"labels": labels, "value": value} for labels, value in samples.items()],
            }
            for query, time, samples in queries
        ],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rules.json").write_text(json.dumps(rules or {"groups": []}))
        Path(folder, "test.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": [test]}))
        command = [tool("promtool"), "test", "rules", "test.json"]
        done = subprocess.run(command, cwd=folder, env=FRUGAL_GO, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
