# SPDX-License-Identifier: GPL-2.0
"""Counts the cases in a job's output."""

import re
from collections import Counter
from enum import StrEnum


class Outcome(StrEnum):
    """What became of a case."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    EXPECTED_FAILURE = "failed as expected"


Tally = Counter[Outcome]

KTAP_RESULT = re.compile(r"(?P<nesting>[# ]*)(?P<failed>not )?ok \d+\b.*")
CARGO_RESULT = re.compile(r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored", re.M)
UNITTEST_RESULT = re.compile(r" \.\.\. (ok|FAIL|ERROR)$", re.M)


def _outcome(result: re.Match[str]) -> Outcome:
    if result["failed"]:
        return Outcome.FAILED
    if "# SKIP" in result[0]:
        return Outcome.SKIPPED
    return Outcome.EXPECTED_FAILURE if "# XFAIL" in result[0] else Outcome.PASSED


def of_ktap(output: str) -> Tally:
    """Count the innermost results. An outer one counts only if it fails and none of them did."""
    finished: list[tuple[int, Tally]] = []
    for result in filter(None, map(KTAP_RESULT.fullmatch, output.splitlines())):
        depth, outcome, inner = len(result["nesting"]), _outcome(result), Tally()
        while finished and finished[-1][0] > depth:
            inner += finished.pop()[1]
        if not inner or (outcome == Outcome.FAILED and not inner[outcome]):
            inner[outcome] += 1
        finished.append((depth, inner))
    return sum((tally for _, tally in finished), Tally())


def of_cargo(output: str) -> Tally:
    """Add up the summaries of `cargo test`."""
    tally = Tally()
    for counts in CARGO_RESULT.findall(output):
        outcomes = (Outcome.PASSED, Outcome.FAILED, Outcome.SKIPPED)
        tally += Tally(dict(zip(outcomes, map(int, counts), strict=True)))
    return tally


def of_unittest(output: str) -> Tally:
    """Count the lines of `python3 -m unittest --verbose`."""
    results = UNITTEST_RESULT.findall(output)
    return Tally(Outcome.PASSED if result == "ok" else Outcome.FAILED for result in results)


def of_step(_output: str) -> Tally:
    """Count a linter as one case."""
    return Tally([Outcome.PASSED])


def describe(tally: Tally) -> str:
    """Return, for example, `3 passed, 1 skipped`."""
    return ", ".join(f"{tally[outcome]} {outcome}" for outcome in Outcome if tally[outcome])
