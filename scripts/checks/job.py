# SPDX-License-Identifier: GPL-2.0
"""One command whose output and exit status are judged."""

import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import CHECKOUT
from .tally import Outcome, Tally, describe, of_step

LOGS = CHECKOUT / "build/logs"
LINES_SHOWN = 200
CAUSES_SHOWN = 8
# What a failed case printed, its verdict, and what the virtual card objected to.
CAUSE = re.compile(r"[# ]*(# \| |not ok |FAIL|error|vhca\| .*complaint)")


@dataclass(frozen=True)
class Job:
    """A command, run from the top of the checkout."""

    name: str
    command: list[str]
    count: Callable[[str], Tally] = of_step

    @property
    def log(self) -> Path:
        """Where the output is kept."""
        return LOGS / f"{self.name}.log"

    def causes(self) -> list[str]:
        """Return the first lines of the last run's output that say what went wrong."""
        lines = self.log.read_text(errors="replace").splitlines()
        return [line for line in lines if CAUSE.match(line)][:CAUSES_SHOWN]

    def run(self) -> tuple[Tally, str]:
        """Return the cases, and a report that has the output if any failed."""
        started = time.monotonic()
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("w") as log:
            status = subprocess.call(
                self.command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        output = self.log.read_text(errors="replace")
        tally = Tally() if status and self.count is of_step else self.count(output)
        if (status or not tally) and not tally[Outcome.FAILED]:
            tally[Outcome.FAILED] = 1
            output += f"exit status {status}\n" if status else "no case was reported\n"

        verdict = "FAIL" if tally[Outcome.FAILED] else "ok"
        report = [
            f"{verdict:4} {self.name:44} {time.monotonic() - started:4.0f} s  {describe(tally)}"
        ]
        if tally[Outcome.FAILED]:
            lines = [line for line in output.splitlines() if not line.startswith("# ok ")]
            report += [f"     {line}" for line in lines[-LINES_SHOWN:]]
            report += [f"     The whole log is {self.log.relative_to(CHECKOUT)}"]
        return tally, "\n".join(report)
