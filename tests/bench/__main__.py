"""`make bench`: runs the benchmarks that are named, or all, and prints each figure beside its target."""

import importlib
import sys

BENCHMARKS = (
    "admission",
    "neighbours",
    "twins",
    "live",
    "dumps",
    "growth",
    "spot_growth",
    "steady",
    "drilling",
    "drill_memory",
    "repair",
    "steering",
    "chaos",
    "spot",
    "upgrade",
    "drill",
    "losses",
    "preflight",
    "drains",
)


def main(names: list[str]) -> int:
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"no benchmark is called {unknown.pop()}; there are: {', '.join(BENCHMARKS)}")
    print("| What | Measured | Target | |\n|---|---|---|---|", flush=True)
    missed = False
    for name in names or BENCHMARKS:
        for what, figure, target, met in importlib.import_module(f"tests.bench.{name}").run():
            print(f"| {what} | {figure} | {target} | {'met' if met else 'MISSED'} |", flush=True)
            missed |= not met
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
