# SPDX-License-Identifier: GPL-2.0
"""Builds what is stale, runs the guests, and turns the outcome into an exit status."""

import asyncio
import signal
import sys

from . import RunError, build, options
from .session import Session

RUN_FAILED = 125


def main() -> int:
    """Return the command's exit status, or RUN_FAILED."""
    chosen = options.parse(sys.argv[1:])
    try:
        kernel = build.prepare(chosen)
        return asyncio.run(Session(chosen, kernel).run()) if chosen.boot else 0
    except RunError as error:
        print(f"vm: {error}", file=sys.stderr)
        return RUN_FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


sys.exit(main())
