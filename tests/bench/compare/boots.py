# SPDX-License-Identifier: GPL-2.0
"""The guests that a run boots, and what each leaves behind."""

import csv
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import CHECKOUT, OUTPUT, Figures

# In the order in which one guest takes them. Every guest starts with `probe`.
MAIN_STEPS = (
    *("post_send", "post_recv", "poll", "paths", "registration", "objects", "churn"),
    *("perftest", "queries", "workloads", "unload"),
)
STEPS = ("probe", *MAIN_STEPS, "scale", "cards")

SCALE_PARAMETERS = "log_num_qp=17 log_num_cq=17 log_num_mpt=18 log_uarc_size=21"
SEVERAL_CARDS = 3
PER_CALL = ("instructions", "all_instructions", "fences", "mmio", "wall_nanoseconds")
# These never sleep, so an interrupt is none of their doing, and may have run the driver too.
UNDISTURBED = ("post_", "poll_", "empty poll", "scale/poll")
# The marks and the readings of the counter are a few instructions apart.
CALIBRATION_SLACK = 50


class BootError(Exception):
    """A guest failed, or gave a wrong result."""


@dataclass(frozen=True)
class Boot:
    """One guest, with one driver."""

    family: str
    driver: str
    purpose: str
    steps: tuple[str, ...]
    options: tuple[str, ...]
    parameters: str = ""
    # The labels that count. The others are by-products of an unusual machine.
    prefix: str = ""

    @property
    def folder(self) -> Path:
        """Where its results are kept."""
        return OUTPUT / f"{self.family}-{self.driver}-{self.purpose}"

    def run(self, profile: str | None) -> Figures:
        """Boot it, and return what it measured."""
        started = time.monotonic()
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        arguments = {"output": self.folder / "samples"} | ({"profile": profile} if profile else {})
        plugin = [
            f"{name}={value}".replace(",", ",,")
            for name, value in {
                "file": CHECKOUT / "target/release/libmeter.so",
                **arguments,
            }.items()
        ]
        command = ["scripts/vm", "--no-build", "--driver=none", "--icount", "--timeout=3600"]
        command += ["--plugin", ",".join(plugin), *self.options, "--"]
        command += ["env", f"PARAMS={self.parameters}", f"PROFILE={profile or ''}"]
        command += ["tests/bench/guest/run", str(self.folder), self.driver, *self.steps]
        with (self.folder / "log").open("w") as log:
            status = subprocess.call(
                command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        if status:
            raise BootError(f"{self.folder.name} failed:\n{(self.folder / 'log').read_text()}")
        print(f"bench: {self.folder.name}: {time.monotonic() - started:.0f} s", file=sys.stderr)
        return {
            label: measures
            for label, measures in self._figures().items()
            if label.startswith(self.prefix)
        }

    def samples(self) -> Iterator[dict[str, Any]]:
        """Yield what the meter wrote."""
        with (self.folder / "samples").open() as lines:
            yield from map(json.loads, lines)

    def _figures(self) -> Figures:
        by_label = defaultdict(list)
        for sample in self.samples():
            if not (sample["interrupts"] and sample["label"].startswith(UNDISTURBED)):
                by_label[sample["label"]].append(sample)
        (calibration,) = by_label.pop("calibration")
        if abs(calibration["all_instructions"] - calibration["calls"]) > CALIBRATION_SLACK:
            raise BootError(f"the meter and -icount disagree: {calibration}")
        for label, found in by_label.items():
            # Now and then a MAD's interrupt comes into a sample too, so the median one counts.
            if label.startswith("interrupt/"):
                found[:] = [sorted(found, key=lambda one: one["instructions"])[len(found) // 2]]
        figures = defaultdict(dict, {label: _summary(found) for label, found in by_label.items()})

        facts = defaultdict(list)
        with (self.folder / "facts").open() as lines:
            for label, measure, value, divisor in csv.reader(lines, delimiter="\t"):
                facts[label, measure].append(float(value) / int(divisor))
        for (label, measure), values in facts.items():
            figures[label][measure] = statistics.fmean(values)

        card = json.loads((self.folder / "cards.json").read_text())[0]
        demanded = (card["firmware_mapped_bytes"] + card["icm_aux_mapped_bytes"]) / 1024
        figures["probe"]["own_kibibytes"] = figures["probe"]["kibibytes"] - demanded
        return figures


def _summary(samples: list[dict[str, Any]]) -> dict[str, float]:
    calls = sum(sample["calls"] for sample in samples)
    summary = {name: sum(sample[name] for sample in samples) / calls for name in PER_CALL}
    summary["code_bytes"] = statistics.median(sample["code_bytes"] for sample in samples)
    summary["shared_words"] = max(sample["shared_words"] for sample in samples)
    summary["share"] = 100 * summary["instructions"] / summary["all_instructions"]
    return summary


def boots_for(family: str, driver: str, steps: list[str]) -> Iterator[Boot]:
    """Yield the boots that take these steps."""
    card = ("--hca", family)
    if "scale" in steps and driver == "rthca":
        # The stock drivers cannot be given a profile this large on every family.
        roomy = ("--hca", f"{family},ddr=512M" if family == "tavor" else family, "--memory=4G")
        yield Boot(family, driver, "scale", ("scale",), roomy, SCALE_PARAMETERS, "scale/")
    main = tuple(step for step in MAIN_STEPS if step in steps)
    if main or "probe" in steps:
        yield Boot(family, driver, "main", main, (*card, "--cpus=4"))
    if "cards" in steps:
        several = (*card * SEVERAL_CARDS, "--cpus=4")
        yield Boot(family, driver, "cards", ("unload", "reload"), several, prefix="load with")
