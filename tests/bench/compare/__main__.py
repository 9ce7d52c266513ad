# SPDX-License-Identifier: GPL-2.0
"""The command line."""

import argparse
import json
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict

from . import CHECKOUT, DRIVERS, FAMILIES, OUTPUT, Figures, tables
from .boots import STEPS, Boot, BootError, boots_for
from .chart import write_chart
from .rows import Result, results_of


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--drivers", nargs="+", choices=DRIVERS, default=DRIVERS)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--profile", help="list the instructions of the cases named so")
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count())
    return parser.parse_args()


def _measure(
    boots: list[Boot], arguments: argparse.Namespace
) -> tuple[dict[tuple[str, str], Figures], int]:
    """Return the figures of each family and driver, and how many boots failed."""
    if subprocess.call(["scripts/vm", "--build-only"], cwd=CHECKOUT):
        raise SystemExit(1)
    measured: dict[tuple[str, str], Figures] = {}
    failures = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        running = {pool.submit(boot.run, arguments.profile): boot for boot in boots}
        for finished in as_completed(running):
            boot = running[finished]
            try:
                measured.setdefault((boot.family, boot.driver), {}).update(finished.result())
            except BootError as error:
                print(f"bench: {error}", file=sys.stderr)
                failures += 1
    return measured, failures


def _pair(family: str, measured: dict[tuple[str, str], Figures]) -> list[Figures]:
    """Return both drivers' figures. One that did not run gets those of its earlier runs."""
    labels = {label for driver in DRIVERS for label in measured.get((family, driver), {})}
    pair = []
    for driver in DRIVERS:
        path = OUTPUT / f"{family}-{driver}.json"
        earlier = json.loads(path.read_text()) if path.exists() else {}
        if (figures := measured.get((family, driver))) is not None:
            path.write_text(json.dumps(earlier | figures))
        elif figures := {label: earlier[label] for label in earlier if label in labels}:
            print(f"bench: the figures of {driver} on {family} are from earlier", file=sys.stderr)
        pair.append(figures)
    return pair


def _as_json(result: Result) -> dict[str, object]:
    # JSON has no infinity. The two counts say it.
    ratio = None if result.ratio == math.inf else result.ratio
    return asdict(result) | {"ratio": ratio, "falls_short": result.falls_short}


def main() -> None:
    """Boot the guests, print the tables, and write the files."""
    arguments = _arguments()
    boots = [
        boot
        for family in arguments.families
        for driver in arguments.drivers
        for boot in boots_for(family, driver, arguments.steps)
    ]
    boots.sort(key=lambda boot: ("main", "scale", "cards").index(boot.purpose))
    measured, failures = _measure(boots, arguments)

    pairs = {family: _pair(family, measured) for family in arguments.families}
    results = {family: results_of(family, *pair) for family, pair in pairs.items()}
    cases = "\n".join(tables.cases(family, *pair) for family, pair in pairs.items())
    if arguments.profile and not failures:
        print(*map(tables.write_profile, boots), sep="\n")
    elif arguments.steps != STEPS:
        print(cases)
    for family, rows in results.items():
        print(tables.summary(family, rows))

    report = {
        family: {
            "rows": list(map(_as_json, results[family])),
            **dict(zip(DRIVERS, pair, strict=True)),
        }
        for family, pair in pairs.items()
    }
    (OUTPUT / "results.json").write_text(json.dumps(report, indent=1) + "\n")
    (OUTPUT / "cases.txt").write_text(cases)
    tables.write_csv(OUTPUT / "performance.csv", results)
    write_chart(OUTPUT / "performance.svg", results)
    short = sum(row.falls_short for rows in results.values() for row in rows)
    print(f"{short} rows fall short. Every case is in build/bench/cases.txt and results.json")
    if failures:
        raise SystemExit(
            f"bench: {failures} of {len(boots)} guests failed, and their rows are missing"
        )


main()
