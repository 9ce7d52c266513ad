# SPDX-License-Identifier: GPL-2.0
"""The guest runs that each suite declares in its runs.toml. See Documentation/testing.rst."""

import itertools
import shlex
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field

from virt import DEBUG_KERNEL

from . import CHECKOUT
from .job import Job
from .tally import of_ktap

GOALS = ("test", "soak")


@dataclass(frozen=True)
class Run:
    """One table of a runs.toml: a boot for each combination of the values in `each`."""

    name: str
    vm: str = ""
    each: dict[str, list[str]] = field(default_factory=dict)
    tests: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    # Builds what the guests need, and `make selftests` does not.
    prepare: str = ""

    def jobs(self, suite: str) -> Iterator[Job]:
        """Yield the boots."""
        selection = [f"--test {suite}:{test}" for test in self.tests] or [f"--collection {suite}"]
        settings = [shlex.quote(f"{name}={value}") for name, value in self.env.items()]
        inside = " ".join(["env", *settings, "build/selftests/run_kselftest.sh", *selection])
        build = "" if self.prepare else "--no-build"
        for combination in itertools.product(*self.each.values()):
            values = dict(zip(self.each, combination, strict=True))
            command = shlex.split(f"scripts/vm {build} {self.vm} -- {inside}".format_map(values))
            if self.prepare:
                script = f"{self.prepare.format_map(values)} && {shlex.join(command)}"
                command = ["sh", "-c", script]
            yield Job(f"{suite}/{self.name.format_map(values)}", command, of_ktap)


def jobs(goal: str) -> list[Job]:
    """Return every suite's boots for `make test` or `make soak`."""
    found: dict[str, Job] = {}
    for path in sorted(CHECKOUT.glob("tests/selftests/*/runs.toml")):
        try:
            tables = tomllib.loads(path.read_text())
            if unknown := set(tables) - set(GOALS):
                raise ValueError(f"unknown table {unknown.pop()}")
            for table in tables.get(goal, []):
                for job in Run(**table).jobs(path.parent.name):
                    if found.setdefault(job.name, job) is not job:
                        raise ValueError(f"two runs are named {job.name}")
        except (KeyError, TypeError, ValueError) as error:
            raise SystemExit(f"{path}: {type(error).__name__}: {error}") from error
    return list(found.values())


def builds(chosen: list[Job]) -> list[Job]:
    """Return the steps that build what these boots need."""
    suites = " ".join(sorted({job.name.split("/")[0] for job in chosen}))
    all_stock = all(
        "stock" in job.command and not {"rthca", "none"} & {*job.command} for job in chosen
    )
    guests = ["scripts/vm", "--build-only", *(["--driver=stock"] * all_stock)]
    selftests = ["make", "selftests", f"SUITES={suites}"]
    if any("--kernel debug" in " ".join(job.command) for job in chosen):
        # The suites' own modules are needed for that kernel too.
        steps = [[*guests, "--kernel=debug"], [*selftests, f"KDIR={DEBUG_KERNEL}/build"], selftests]
        selftests = ["sh", "-c", " && ".join(map(shlex.join, steps))]
    return [Job("build/guests", guests), Job("build/selftests", selftests)]
