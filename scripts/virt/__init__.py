# SPDX-License-Identifier: GPL-2.0
"""QEMU guests on a virtual InfiniBand fabric: the body of scripts/vm."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parent.parent
PROGRAMS = CHECKOUT / "target/release"
# Where scripts/kernels/debug leaves it.
DEBUG_KERNEL = Path("/var/cache/rthca/debug")


class RunError(Exception):
    """The run failed for a reason other than the command's own exit status."""
