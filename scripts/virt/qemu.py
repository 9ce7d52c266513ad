# SPDX-License-Identifier: GPL-2.0
"""QEMU's command line."""

import json
from dataclasses import dataclass
from pathlib import Path

from .options import Node, Options

GUEST_ROOT = Path("/srv/guest-root")
IPXE = "/usr/lib/ipxe/ipxe.lkrn"

KERNEL_ARGUMENTS = [
    "console=ttyS0 loglevel=5 printk.devkmsg=on oops=panic panic=-1",
    # A busy host must not look like a broken clock.
    "no_timer_check tsc=reliable",
    # The rest only shortens the boot.
    "mitigations=off cryptomgr.notests=1 audit=0 lsm=capability",
]


@dataclass(frozen=True)
class Boot:
    """What all guests of a run boot from."""

    image: Path
    initramfs: Path
    shares: list[Path]
    sockets: Path
    disk: Path | None = None


def card_device(boot: Boot, node: Node, index: int) -> dict[str, object]:
    """Describe a card, for -device and for device_add."""
    return {
        "driver": "vfio-user-pci",
        "id": f"card{index}",
        "bus": f"slot{index}",
        "socket": {"type": "unix", "path": str(boot.sockets / f"card-{node.number}-{index}.sock")},
        # Posted writes have no back-pressure, so a read may wait behind many.
        "x-msg-timeout": 60000,
        # Each card has its own socket, so another card's send could overtake the doorbell of the
        # receive that awaits it. QEMU posts no write to a card whose memory it maps, either.
        "x-no-posted-writes": "hidden=on" in node.cards[index].split(","),
    }


def _machine(options: Options) -> list[str]:
    machine = "q35,memory-backend=ram,sata=off,smbus=off,i8042=off,vmport=off,smm=off"
    arguments = ["-nodefaults", "-display", "none", "-no-reboot", "-machine", machine]
    arguments += ["-object", f"memory-backend-memfd,id=ram,size={options.memory},share=on"]
    arguments += ["-m", options.memory, "-smp", str(options.cpus), "-accel", options.accelerator]
    emulated = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand"
    arguments += ["-cpu", "host" if options.accelerator == "kvm" else emulated]
    if options.icount:
        arguments += ["-icount", "shift=0"]
    if options.plugin:
        arguments += ["-plugin", options.plugin]
    if options.iommu:
        arguments += ["-device", "intel-iommu,caching-mode=on,intremap=off"]
    return arguments


def _escaped(path: Path) -> str:
    return str(path).replace(",", ",,")


def _export(tag: str, path: Path, access: str = "") -> list[str]:
    export = f"local,id={tag},path={_escaped(path)},security_model=none,multidevs=remap{access}"
    return ["-fsdev", export, "-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"]


def command(options: Options, boot: Boot, node: Node, sockets: dict[str, int]) -> list[str]:
    """Return the command for one guest. `sockets` has descriptors for console, link and qmp."""
    arguments = ["qemu-system-x86_64", "-name", f"node{node.number}", *_machine(options)]
    for name, descriptor in sockets.items():
        arguments += ["-chardev", f"socket,id={name},fd={descriptor}"]
    arguments += ["-serial", "chardev:console", "-object", "monitor-qmp,id=monitor,chardev=qmp"]
    arguments += ["-device", "virtio-serial-pci,max_ports=2"]
    arguments += ["-device", "virtserialport,chardev=link,nr=1"]
    if node.number == 1 and not options.command:
        arguments += [
            "-chardev",
            "stdio,id=shell,signal=off",
            "-device",
            "virtconsole,chardev=shell",
        ]

    if boot.disk:
        arguments += ["-drive", f"file={_escaped(boot.disk)},format=raw,if=virtio,cache=unsafe"]
    else:
        arguments += _export("root", GUEST_ROOT, ",readonly=on")
    for index, share in enumerate(boot.shares):
        arguments += _export(f"share{index}", share)
    for index in range(len(node.cards)):
        # After a bus reset, Linux would wait in vain for a faster link to report that it is up.
        slot = f"id=slot{index},chassis={index + 1},io-reserve=0,x-speed=5,x-width=8"
        arguments += ["-device", f"pcie-root-port,{slot}"]
        arguments += ["-device", json.dumps(card_device(boot, node, index))]

    if node.ipxe:
        return [*arguments, "-machine", "graphics=off", "-kernel", IPXE, "-initrd", str(node.ipxe)]
    words = [*KERNEL_ARGUMENTS, f"VM_NODE={node.number} VM_NODES={len(options.nodes)}"]
    words += ["intel_iommu=on iommu.strict=1"] if options.iommu else []
    # A busy host can spoil the calibration of the time stamp counter, by a factor of three.
    words += ["clocksource=hpet"] if options.accelerator == "tcg" and not options.icount else []
    words += ["root=/dev/vda rw"] if boot.disk else []
    arguments += ["-kernel", str(boot.image), "-initrd", str(boot.initramfs)]
    return [*arguments, "-append", " ".join(words + options.append)]
