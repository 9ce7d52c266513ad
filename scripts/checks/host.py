# SPDX-License-Identifier: GPL-2.0
"""The linters, and the tests that run on the host."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from . import CHECKOUT
from .job import Job
from .tally import of_cargo, of_ktap, of_unittest

GENERATED = {".git", "build", "target"}
SHELL_LINE = re.compile(rb"#!.*\b(ba)?sh\b|.*\n# shellcheck shell=")
PYTHON_LINE = re.compile(rb"#!.*\bpython")


def _files() -> Iterator[Path]:
    for folder, folders, names in os.walk(CHECKOUT):
        folders[:] = sorted(set(folders) - GENERATED)
        yield from (Path(folder, name).relative_to(CHECKOUT) for name in sorted(names))


def _sources(suffix: str, first_line: re.Pattern[bytes] | None = None) -> list[str]:
    """Return the files with this suffix, and the scripts that start so."""

    def is_script(path: Path) -> bool:
        return bool(first_line and first_line.match((CHECKOUT / path).read_bytes()))

    return [str(path) for path in _files() if path.suffix == suffix or is_script(path)]


def jobs() -> list[Job]:
    """Return the jobs, the slow ones first."""
    python = _sources(".py", PYTHON_LINE)
    typed = [path for path in python if not path.startswith("tests/")]
    cargo = ["--workspace", "--locked"]
    unittest = ["python3", "-B", "-m", "unittest", "discover", "--verbose"]
    return [
        Job("host/cargo", ["cargo", "test", *cargo, "--no-fail-fast"], of_cargo),
        Job("host/scripts", [*unittest, "--start-directory=tests/scripts"], of_unittest),
        Job("lint/clippy", ["cargo", "clippy", *cargo, "--all-targets", "--", "-Dwarnings"]),
        Job("lint/clippy-module", ["make", "check", "CLIPPY=1", "KRUSTFLAGS=-Dwarnings"]),
        Job("lint/rustfmt", ["rustfmt", "--check", *_sources(".rs")]),
        Job("lint/shellcheck", ["shellcheck", *_sources(".sh", SHELL_LINE)]),
        Job("lint/ruff", ["ruff", "check", *python]),
        Job("lint/ruff-format", ["ruff", "format", "--diff", *python]),
        Job("lint/mypy", ["mypy", "--scripts-are-modules", *typed]),
        Job("lint/docs", ["make", "docs"]),
    ]


def soak_jobs() -> list[Job]:
    """Return the long jobs that are not a suite's boots."""
    return [
        *(
            Job(f"package/{tool}", ["tests/package/system", tool], of_ktap)
            for tool in ("initramfs-tools", "dracut")
        ),
        *(
            Job(f"fuzz/{target}", ["tests/fuzz/run", target])
            for target in ("firmware", "policy", "profile")
        ),
        Job("package/source", ["tests/package/source"], of_ktap),
    ]
