# SPDX-License-Identifier: GPL-2.0
"""The guests' kernel and modules, unpacked once because an emulated CPU is slow to do so."""

import fcntl
import hashlib
import lzma
import os
import shutil
import struct
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import RunError

# Part of the environment's tree, so guests see it at the same path.
CACHE = Path("/var/cache/rthca")
RTHCA_IN_GUEST = Path("/run/vm/rthca.ko")

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@dataclass(frozen=True)
class Kernel:
    """What a guest boots."""

    image: Path
    release: str
    # Holds lib/modules/RELEASE, as `modprobe --dirname` expects.
    module_root: Path
    rthca: Path | None


def find(folder: Path | None) -> Path:
    """Return the modules folder of the chosen kernel; the stock one if there is no choice."""
    if folder is None:
        release = Path(os.environ["KDIR"], "include/config/kernel.release").read_text().strip()
        folder = Path("/lib/modules", release)
    if not (folder / "vmlinuz").is_file():
        raise RunError(f"there is no kernel at {folder}/vmlinuz")
    return folder.resolve()


def _cached(name: str, key: bytes, make: Callable[[Path], None]) -> Path:
    """Return the folder that `make` fills for this key. It gets its name only once whole."""
    folder = CACHE / f"{name}-{hashlib.sha256(key).hexdigest()[:16]}"
    if folder.exists():
        return folder
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"vm: preparing the guests' {name} (once) ...", file=sys.stderr)
            partial = CACHE / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            make(partial)
            partial.rename(folder)
    return folder


def _unpack_image(packed: bytes) -> bytes:
    """Return the ELF file in a bzImage, for a PVH boot. See Documentation/arch/x86/boot.rst."""
    setup_sectors = packed[0x1F1]
    offset, length = struct.unpack_from("<II", packed, 0x248)
    # The payload's last word is its unpacked size.
    payload = packed[(setup_sectors + 1) * 512 + offset :][: length - 4]
    if not payload.startswith(ZSTD_MAGIC):
        return packed
    return subprocess.check_output(["zstd", "--decompress"], input=payload)


def _unpack(source: Path, target: Path) -> None:
    def unpack_module(packed: Path) -> None:
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        packed.unlink()

    (target / "image").write_bytes(_unpack_image((source / "vmlinuz").read_bytes()))
    shutil.copytree(source / "kernel", target / "kernel")
    with ThreadPoolExecutor() as pool:
        list(pool.map(unpack_module, list(target.rglob("*.ko.xz"))))


def _index(source: Path, unpacked: Path, rthca: Path | None, root: Path) -> None:
    folder = root / "lib/modules" / source.name
    link = folder / "updates/rthca.ko"
    link.parent.mkdir(parents=True)
    (folder / "kernel").symlink_to(unpacked / "kernel")
    for name in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
        shutil.copy(source / name, folder)
    if rthca:
        link.symlink_to(rthca)
    subprocess.run(["depmod", "--basedir", root, source.name], check=True)
    if rthca:
        link.unlink()
        link.symlink_to(RTHCA_IN_GUEST)


def unpack(source: Path, rthca: Path | None) -> Kernel:
    """Return the kernel in `source`, with modprobe's index covering `rthca` too."""
    key = f"{source} {(source / 'vmlinuz').stat().st_mtime_ns}".encode()
    unpacked = _cached("kernel", key, lambda target: _unpack(source, target))
    if rthca:
        for field in ("name", "depends", "softdep", "alias"):
            key += subprocess.check_output(["modinfo", "--field", field, rthca])
    root = _cached("modules", key, lambda target: _index(source, unpacked, rthca, target))
    return Kernel(unpacked / "image", source.name, root, rthca)
