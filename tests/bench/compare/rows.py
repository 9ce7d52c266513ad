# SPDX-License-Identifier: GPL-2.0
"""The rows of the comparison, and their targets."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from . import Figures
from .boots import SEVERAL_CARDS

HOT_VERBS = ("post_send/", "post_recv/", "post_srq_recv/", "poll_cq/")
MEAN_TARGET = 2.0
WORST_TARGET = 1.5
# How much dearer an operation may be beside 100,000 objects than beside 100.
FLAT = 1.25


@dataclass(frozen=True)
class Result:
    """One row on one family. A higher ratio is better."""

    title: str
    stock: float | None
    rthca: float | None
    ratio: float | None
    target: float | None
    remark: str = ""

    @property
    def falls_short(self) -> bool:
        """Whether it misses its target."""
        return self.target is not None and self.ratio is not None and self.ratio < self.target


@dataclass(frozen=True)
class Row:
    """One measure of one label."""

    title: str
    label: str
    measure: str = "instructions"
    target: float | None = 1
    # Families whose target differs.
    targets: tuple[tuple[str, float], ...] = ()

    def result(self, family: str, stock: Figures, rthca: Figures) -> Result | None:
        """Return the result, if either driver was measured."""
        values = [figures.get(self.label, {}).get(self.measure) for figures in (stock, rthca)]
        if values == [None, None]:
            return None
        ratio = ratio_of(*(reversed(values) if self.measure == "MiB/s" else values))
        return Result(self.title, *values, ratio, dict(self.targets).get(family, self.target))


def ratio_of(stock: float | None, rthca: float | None) -> float | None:
    """Return how many times less rthca costs."""
    if stock is None or rthca is None:
        return None
    if rthca == 0:
        return math.inf if stock else 1
    return stock / rthca


ONE_SEND = "post_send/RC send/1 entries/1 requests/all signalled"

FIRST_ROWS = (
    Row("poll_cq, 16 receives", "poll_cq/RC/16 receives/1 QPs", target=2.5),
    Row("poll_cq, empty", "empty poll_cq", target=8),
    Row("post_send, one RC send", ONE_SEND, target=WORST_TARGET),
    Row("post_recv, one receive", "post_recv/RC/1 entries/1 requests", target=WORST_TARGET),
)

OBJECTS = (
    *("create and destroy a CQ", "create and destroy an SRQ", "create and destroy an AH"),
    *("create, connect and destroy a QP", "attach to a group and detach"),
)
WORKLOADS = ("IPoIB", "NFS", "NVMe-oF")

LATER_ROWS = (
    Row("RC post and poll: bytes of code", "footprint", "code_bytes"),
    Row("RC post and poll: fences", "footprint", "fences"),
    Row("RC post and poll: MMIO accesses", "footprint", "mmio"),
    Row("Interrupt to completion handler", "interrupt/to the handler", target=1.5),
    Row("Whole interrupt", "interrupt/whole"),
    Row("Probe to Active ports: commands", "probe", "commands", 3),
    Row("Port, GID and P_Key queries: commands", "queries", "commands", 10),
    Row(
        "Memory after probe: the driver's KiB",
        "probe",
        "own_kibibytes",
        1,
        (("arbel", 2), ("hermon", 3)),
    ),
    Row("Memory after probe: all KiB", "probe", "kibibytes", 1, (("hermon", 2),)),
    Row("Register 1 GiB, small pages", "registration/1 GiB in small pages", target=2),
    Row("Register 1 GiB, huge pages", "registration/1 GiB in huge pages", target=10),
    Row("Register one page", "registration/one page"),
    Row("Register one page: commands", "registration/one page", "commands"),
    Row("User QP churn: commands", "QP churn", "commands", 1, (("hermon", 2),)),
    Row("User QP churn", "QP churn"),
    *(Row(name[0].upper() + name[1:], f"objects/{name}") for name in OBJECTS),
    Row("MAD round trip", "MAD round trip"),
    Row("MAD round trip: commands", "MAD round trip", "commands"),
    Row("Unload: commands", "unload", "commands"),
    Row("Unload: seconds", "unload", "seconds"),
    Row(f"Load with {SEVERAL_CARDS} cards: seconds", f"load with {SEVERAL_CARDS} cards", "seconds"),
    *(Row(f"{name}, per MiB", f"workload/{name}") for name in WORKLOADS),
    *(Row(f"{name}: % of all instructions", f"workload/{name}", "share") for name in WORKLOADS),
    # The provider library's work, in a guest's time, which runs on while the host is busy.
    Row("ib_write_bw: MiB/s", "perftest/ib_write_bw", "MiB/s", None),
    Row("ib_read_bw: MiB/s", "perftest/ib_read_bw", "MiB/s", None),
)


def hot_ratios(stock: Figures, rthca: Figures) -> dict[str, float]:
    """Return the ratio of each post and poll that both drivers ran."""
    return {
        label: stock[label]["instructions"] / measures["instructions"]
        for label, measures in rthca.items()
        if label.startswith(HOT_VERBS) and label in stock
    }


def _hot_results(stock: Figures, rthca: Figures) -> Iterator[Result]:
    def mean(title: str, labels: list[str], target: float | None) -> Result:
        means = [
            statistics.geometric_mean(figures[label]["instructions"] for label in labels)
            for figures in (stock, rthca)
        ]
        return Result(title, *means, ratio_of(*means), target, f"{len(labels)} cases")

    ratios = hot_ratios(stock, rthca)
    if not ratios:
        return
    yield mean("Posts and polls: geometric mean", list(ratios), MEAN_TARGET)
    for title, batched in (("Calls for one request", False), ("Calls for 16", True)):
        if labels := [label for label in ratios if ("/16 " in label) == batched]:
            yield mean(f"{title}: geometric mean", labels, None)
    for verb in HOT_VERBS:
        if labels := [label for label in ratios if label.startswith(verb)]:
            yield mean(f"{verb[:-1]} alone: geometric mean", labels, None)
    worst = min(ratios, key=ratios.__getitem__)
    counts = [figures[worst]["instructions"] for figures in (stock, rthca)]
    yield Result("Posts and polls: the worst", *counts, ratios[worst], WORST_TARGET, worst)


def _limit_results(stock: Figures, rthca: Figures) -> Iterator[Result]:
    """Memory is only comparable if rthca offers as much of everything."""
    if "limits" in stock and "limits" in rthca:
        theirs, ours = stock["limits"], rthca["limits"]
        name = min(theirs, key=lambda name: ours[name] / theirs[name])
        ratio = ours[name] / theirs[name]
        yield Result("The least limit: rthca / stock", theirs[name], ours[name], ratio, 1, name)


def _own_results(stock: Figures, rthca: Figures) -> Iterator[Result]:
    """Yield the rows that hold rthca to a standard of its own."""
    for kind in ("QP", "CQ", "MR", "poll"):
        if f"scale/{kind}/many" in rthca:
            few, many = (rthca[f"scale/{kind}/{n}"]["instructions"] for n in ("few", "many"))
            title = f"{kind}: cost beside 100 / beside 100,000"
            yield Result(title, None, many, few / many, 1 / FLAT, f"{few:.0f} beside 100")
    if "two CPUs/the same queues" in rthca:
        if not rthca["two CPUs/the same queues"]["shared_words"]:
            raise SystemExit("bench: the meter missed the lock of a queue that two CPUs share")
        shared = [
            sum(m["shared_words"] for label, m in figures.items() if "CPUs/different" in label)
            for figures in (stock, rthca)
        ]
        title = "Words that two CPUs on different queues write"
        yield Result(title, shared[0] if stock else None, shared[1], float(not shared[1]), 1)


def results_of(family: str, stock: Figures, rthca: Figures) -> list[Result]:
    """Return the rows that were measured."""

    def plain(rows: tuple[Row, ...]) -> Iterator[Result]:
        return filter(None, (row.result(family, stock, rthca) for row in rows))

    return [
        *plain(FIRST_ROWS),
        *_hot_results(stock, rthca),
        *plain(LATER_ROWS),
        *_limit_results(stock, rthca),
        *_own_results(stock, rthca),
    ]
