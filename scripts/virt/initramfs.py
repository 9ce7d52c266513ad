# SPDX-License-Identifier: GPL-2.0
"""The archive from which guests mount their root."""

import shlex
import shutil
import subprocess
from pathlib import Path

from . import CHECKOUT, PACKAGE, PROGRAMS
from .kernel import Kernel

ROOT_MODULES = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay"]


def _module_files(kernel: Kernel) -> list[str]:
    modprobe = ["modprobe", f"--dirname={kernel.module_root}", f"--set-version={kernel.release}"]
    plan = subprocess.check_output([*modprobe, "--show-depends", "--all", *ROOT_MODULES], text=True)
    steps = (line.split() for line in plan.splitlines())
    return list(dict.fromkeys(step[1] for step in steps if step[0] == "insmod"))


def make(folder: Path, kernel: Kernel, shares: list[Path]) -> Path:
    """Write the archive into `folder`, and return its path."""
    tree = folder / "initramfs"
    for name in ("bin", "modules", "vm"):
        (tree / name).mkdir(parents=True)
    shutil.copy("/usr/bin/busybox", tree / "bin")
    shutil.copy(PACKAGE / "guest/init", tree)
    for position, module in enumerate(_module_files(kernel)):
        shutil.copy(module, tree / f"modules/{position:02}.ko")

    # Copies, so that a build on the host cannot change them under a running guest.
    shutil.copytree(PACKAGE / "guest/bin", tree / "vm/bin")
    shutil.copy(PROGRAMS / "vm-agent", tree / "vm/bin")
    if kernel.rthca:
        subprocess.run(
            ["strip", "--strip-debug", "-o", tree / "vm/rthca.ko", kernel.rthca], check=True
        )
    (tree / "vm/bin/rthcactl").symlink_to(PROGRAMS / "rthcactl")

    (tree / "settings").write_text(
        f"release={shlex.quote(kernel.release)}\n"
        f"module_root={shlex.quote(str(kernel.module_root))}\n"
        f"checkout={shlex.quote(str(CHECKOUT))}\n"
        f"set -- {shlex.join(map(str, shares))}\n"
    )
    archive = folder / "initramfs.cpio"
    subprocess.run(
        ["cpio", "--create", "--quiet", "--format=newc", f"--file={archive}"],
        input="\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*"))),
        text=True,
        cwd=tree,
        check=True,
    )
    return archive
