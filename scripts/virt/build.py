# SPDX-License-Identifier: GPL-2.0
"""Builds what a run needs, and no more."""

import fcntl
import subprocess
import sys
import tempfile
from pathlib import Path

from . import CHECKOUT, DEBUG_KERNEL, PROGRAMS, RunError, kernel
from .options import Options

# A build that has nothing to do ends before this, and is not worth a line.
QUIET_SECONDS = 3


def _run(what: str, command: list[str]) -> None:
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as process,
    ):
        try:
            process.wait(QUIET_SECONDS)
        except subprocess.TimeoutExpired:
            print(f"vm: building {what} ...", file=sys.stderr)
        if process.wait() != 0:
            log.seek(0)
            raise RunError(f"building {what} failed:\n{log.read()}")


def _require(path: Path) -> Path:
    if not path.exists():
        raise RunError(f"{path} is not built; run without --no-build")
    return path


def prepare(options: Options) -> kernel.Kernel | None:
    """Bring the programs and the module up to date, and return the kernel, if we supply it."""
    wants_rthca = not options.system and any(node.driver != "stock" for node in options.nodes)
    programs = ["vm-agent"]
    programs += ["vhca"] if any(node.cards for node in options.nodes) else []
    programs += ["rthcactl"] if wants_rthca else []
    output = CHECKOUT / "build" / (f"module-{options.kernel.name}" if options.kernel else "module")
    if options.build and options.kernel == DEBUG_KERNEL:
        _run("the debug kernel (once; 7 to 15 minutes on two cores)", ["scripts/kernels/debug"])
    source = kernel.find(options.kernel)

    if options.build:
        output.parent.mkdir(exist_ok=True)
        with (output.parent / "vm.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # One at a time: shared dependencies would be rebuilt for each other set of packages.
            for program in programs:
                _run(program, ["cargo", "build", "--release", "--package", program])
            if wants_rthca:
                kdir = [f"KDIR={source}/build"] if options.kernel else []
                _run("rthca.ko", ["make", "modules", f"MODULE_DIR={output}", *kdir])

    for program in programs:
        _require(PROGRAMS / program)
    if options.system:
        return None
    return kernel.unpack(source, _require(output / "rthca.ko") if wants_rthca else None)
