#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Runs rdma-core's own tests, and prints a line for each: its name, its outcome and the reason."""

import argparse
import fnmatch
import gzip
import importlib
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import unittest
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

SHIPPED = Path("/usr/share/doc/rdma-core/tests")
# Files for other vendors' cards, and the package's own loader, which imports them all.
FOREIGN = ["*mlx5*", "*efa*", "*cuda*", "*irdma*", "__init__.py"]
PATIENCE_SECONDS = 300


def unpack(package: Path) -> None:
    """Copy the tests, of which Debian compresses the larger ones."""
    package.mkdir()
    for source in SHIPPED.glob("*.py*"):
        content = source.read_bytes()
        plain = gzip.decompress(content) if source.suffix == ".gz" else content
        (package / source.name.removesuffix(".gz")).write_bytes(plain)
    (package / "__init__.py").write_text("")


def cases(package: Path, patterns: list[str]) -> Iterator[tuple[str, unittest.TestCase]]:
    """Yield the tests whose FILE.CLASS.METHOD matches a pattern."""

    def matches(name: str, choices: list[str]) -> bool:
        return any(fnmatch.fnmatchcase(name, choice) for choice in choices)

    files = [pattern.partition(".")[0] for pattern in patterns]
    for path in sorted(package.glob("test_*.py")):
        if matches(path.stem, files) and not matches(path.name, FOREIGN):
            module = importlib.import_module(f"tests.{path.stem}")
            for suite in unittest.defaultTestLoader.loadTestsFromModule(module):
                named = ((case.id().removeprefix("tests."), case) for case in suite)
                yield from ((name, case) for name, case in named if matches(name, patterns))


def run_here(case: unittest.TestCase, verdicts: Connection) -> None:
    """Run a test in this process, with the same random choices every time."""
    os.setpgrp()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    random.seed(case.id())
    result = unittest.TestResult()
    case.run(result)
    if problems := result.errors + result.failures:
        print(case.id(), problems[0][1], sep="\n", file=sys.stderr)
        verdicts.send(("failed", problems[0][1].strip().splitlines()[-1]))
    elif result.skipped:
        verdicts.send(("skipped", " ".join(result.skipped[0][1].split())))
    else:
        verdicts.send(("passed", ""))


def run_apart(case: unittest.TestCase) -> tuple[str, str]:
    """Run a test in a process of its own, so that a crash, a hang or a leak ends with it."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=run_here, args=(case, writer))
    process.start()
    process.join(PATIENCE_SECONDS)
    if process.exitcode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.join()
    return reader.recv() if reader.poll() else ("failed", f"ended with {process.exitcode}")


def main() -> None:
    """Run the chosen tests on one port."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("end", metavar="DEVICE:PORT")
    parser.add_argument("patterns", metavar="FILE.CLASS.METHOD", nargs="*", default=["*"])
    options = parser.parse_args()
    device, _, port = options.end.partition(":")

    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "tests")
        unpack(package)
        sys.path[:0] = [folder, str(package)]
        sys.argv[1:] = ["--dev", device, "--port", port]
        importlib.import_module("args_parser").parser.parse_args()
        for name, case in cases(package, options.patterns):
            print(name, *run_apart(case), flush=True)


if __name__ == "__main__":
    main()
