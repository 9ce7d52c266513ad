# SPDX-License-Identifier: GPL-2.0
"""Runs the chosen jobs side by side, and prints the totals."""

import argparse
import os
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from fnmatch import fnmatch

from . import guests, host
from .job import Job
from .tally import Outcome, Tally


def _run(jobs: list[Job], width: int) -> Tally:
    total, failed = Tally(), []
    pool = ThreadPoolExecutor(width)
    try:
        running = {pool.submit(job.run): job for job in jobs}
        for finished in as_completed(running):
            tally, report = finished.result()
            print(report, flush=True)
            total += tally
            if tally[Outcome.FAILED]:
                failed.append(running[finished])
    finally:
        pool.shutdown(cancel_futures=True)
    # Their reports have scrolled away by now.
    for job in failed:
        print(f"FAIL {job.name}", *job.causes(), sep="\n     ")
    return total


def main() -> int:
    """Return 0 if no case failed."""
    parser = argparse.ArgumentParser(prog="checks", description=__doc__)
    parser.add_argument("goal", choices=guests.GOALS)
    parser.add_argument("patterns", nargs="*", help="a suite, or a glob for the names of jobs")
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count(), help="how many at once")
    parser.add_argument("--list", action="store_true", help="print the jobs and their commands")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more")

    on_host = host.jobs() if options.goal == "test" else host.soak_jobs()
    in_guests = guests.jobs(options.goal)
    names = [job.name for job in on_host + in_guests]
    chosen: set[str] = set()
    for pattern in options.patterns or ["*"]:
        matches = {
            name for name in names if fnmatch(name, pattern) or name.startswith(f"{pattern}/")
        }
        if not matches:
            parser.error(f"no job matches '{pattern}'; see make {options.goal} LIST=1")
        chosen |= matches
    on_host, in_guests = (
        [job for job in jobs if job.name in chosen] for jobs in (on_host, in_guests)
    )

    if options.list:
        for job in on_host + in_guests:
            print(f"{job.name:44} {shlex.join(job.command) if job in in_guests else ''}".rstrip())
        return 0

    # A make above this one would otherwise pass its goals' settings to the makes below.
    os.environ.pop("MAKEFLAGS", None)
    broken = _run(guests.builds(in_guests), options.jobs)[Outcome.FAILED] if in_guests else 0
    # Guests go first, so that the short linters fill the gaps at the end.
    total = _run(on_host if broken else in_guests + on_host, options.jobs)
    total[Outcome.FAILED] += broken

    for outcome in (Outcome.SKIPPED, Outcome.EXPECTED_FAILURE):
        if total[outcome]:
            print(f"{total[outcome]} {outcome}; build/logs has the reasons")
    print(f"{total[Outcome.PASSED]} passed, {total[Outcome.FAILED]} failed")
    return int(total[Outcome.FAILED] > 0)


sys.exit(main())
