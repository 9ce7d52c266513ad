# SPDX-License-Identifier: GPL-2.0
"""The results as text."""

import bisect
import csv
import math
from collections import Counter, defaultdict
from pathlib import Path

from . import Figures
from .boots import Boot
from .rows import Result, ratio_of


def number(value: float | None) -> str:
    """Return a count or a time, with no more digits than mean something."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def ratio_text(ratio: float | None) -> str:
    """Return a ratio, rounded down so that it never seems to meet a target that it misses."""
    if ratio is None or math.isinf(ratio):
        return "-" if ratio is None else "∞"
    return f"{math.floor(ratio * 100) / 100:.2f}" if ratio < 100 else f"{math.floor(ratio)}"


def _aligned(rows: list[list[str]]) -> str:
    """The first and the last column are text."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for first, *middle, last in rows:
        cells = [cell.rjust(width) for cell, width in zip(middle, widths[1:], strict=False)]
        lines.append("  ".join([first.ljust(widths[0]), *cells, last]).rstrip())
    return "\n".join(lines) + "\n"


def summary(family: str, results: list[Result]) -> str:
    """Return one family's rows."""
    heading = f"{family}: instructions, unless said"
    rows = [[heading, "stock", "rthca", "ratio", "target", ""]]
    for result in results:
        remark = " ".join(filter(None, ["SHORT" * result.falls_short, result.remark]))
        values = [number(result.stock), number(result.rthca), ratio_text(result.ratio)]
        rows.append([result.title, *values, number(result.target), remark])
    return _aligned(rows)


def cases(family: str, stock: Figures, rthca: Figures) -> str:
    """Return everything that the meter counted, as stock/rthca."""
    measures = ("instructions", "fences", "mmio", "code_bytes", "wall_nanoseconds")
    rows = [[f"{family}: stock/rthca", "ratio", *measures, ""]]
    for label in stock | rthca:
        both = [figures.get(label, {}) for figures in (stock, rthca)]
        counts = [one.get("instructions") for one in both]
        if counts != [None, None]:
            pairs = ["/".join(number(one.get(name)) for one in both) for name in measures]
            rows.append([label, ratio_text(ratio_of(*counts)), *pairs, ""])
    return _aligned(rows)


def write_csv(path: Path, results: dict[str, list[Result]]) -> None:
    """Write the manual's table: a row for each measure, and a column for each family."""
    cells: dict[str, dict[str, Result]] = defaultdict(dict)
    for family in sorted(results, key=lambda family: -len(results[family])):
        for result in results[family]:
            cells[result.title][family] = result

    def cell(result: Result | None) -> str:
        if result is None:
            return ""
        mark = "**" * result.falls_short
        ratio = f"{mark}{ratio_text(result.ratio)}{mark}"
        values = [number(value) for value in (result.stock, result.rthca) if value is not None]
        return f"{ratio} ({' / '.join(values)})"

    with path.open("w") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["Measure", "Target", *(family.title() for family in results)])
        for title, row in cells.items():
            targets = [number(row[family].target) for family in results if family in row]
            target = targets[0] if len(set(targets)) == 1 else ", ".join(targets)
            table.writerow([title, target.strip("-"), *(cell(row.get(name)) for name in results)])


def write_profile(boot: Boot) -> str:
    """Write every instruction of the profiled cases to a file, and return their functions."""
    symbols = sorted(
        (int(address, 16), name)
        for address, _, name, *_ in map(
            str.split, (boot.folder / "kallsyms").read_text().splitlines()
        )
    )
    calls: Counter[str] = Counter()
    runs: dict[str, Counter[tuple[int, str]]] = defaultdict(Counter)
    for sample in boot.samples():
        calls[sample["label"]] += sample["calls"]
        for address, (count, text) in sample["profile"].items():
            runs[sample["label"]][int(address), text] += count

    listing, rows = [], []
    for label, counts in runs.items():
        listing.append(f"\n{label}")
        functions: Counter[str] = Counter()
        for (address, text), count in sorted(counts.items()):
            start, name = symbols[bisect.bisect(symbols, address, key=lambda one: one[0]) - 1]
            if name not in functions:
                listing.append(f"  {name}:")
            functions[name] += count
            listing.append(f"{count / calls[label]:12.2f}  +{address - start:<#7x} {text}")
        rows.append([f"{boot.folder.name}: {label}", "", ""])
        rows += [["", f"{n / calls[label]:.1f}", name] for name, n in functions.most_common(12)]
    (boot.folder / "profile").write_text("\n".join(listing) + "\n")
    lines = [first or f"{count:>12}  {name}" for first, count, name in rows]
    return "\n".join([*lines, f"Each instruction is in {boot.folder / 'profile'}", ""])
