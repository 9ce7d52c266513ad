# SPDX-License-Identifier: GPL-2.0
"""The command line."""

import argparse
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import DEBUG_KERNEL

DESCRIPTION = """\
Builds what is stale, boots guests with virtual HCAs on one fabric, and runs COMMAND as root in
the first, with its output and exit status; a shell if there is none. A COMMAND of one word is a
shell script. A hang, an oops, a WARN or a complaint of the virtual HCA gives status 125.
"""
EPILOG = """\
In a guest: `on N COMMAND` runs a command in guest N, `vhcactl` shows counters and injects faults,
`load-driver` and `fabric-up` do what --driver does, and `hotplug` pulls or inserts a card.
Guests are emulated in software unless ACCEL=kvm is set.
"""
MAX_NODES = 16
MAX_CARDS = 16


@dataclass(frozen=True)
class Node:
    """What one guest is given."""

    number: int
    cards: list[str]
    driver: str
    params: list[str]
    # A script for iPXE, which then runs instead of Linux.
    ipxe: Path | None


@dataclass(frozen=True)
class Options:
    """One run."""

    nodes: list[Node]
    command: list[str]
    cpus: int
    memory: str
    iommu: bool
    keep_going: bool
    icount: bool
    plugin: str | None
    append: list[str]
    shares: list[Path]
    fabric: list[str]
    kernel: Path | None
    system: Path | None
    timeout: int
    build: bool
    boot: bool
    verbose: int
    accelerator: str


class _PerNode(argparse.Action):
    """Files a value under the last --node, or under None for all guests."""

    def __call__(
        self,
        _parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: Any,
        _option: str | None = None,
    ) -> None:
        namespace.scopes.setdefault(namespace.node, {}).setdefault(self.dest, []).append(value)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 1 up")
    return int(text)


def _size(text: str) -> str:
    if not re.fullmatch(r"[1-9][0-9]*[MG]?", text, re.IGNORECASE):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 512M or 2G")
    return f"{text}M" if text.isdecimal() else text


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{error} in {text}") from error


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/vm",
        usage="%(prog)s [OPTION...] [-- COMMAND...]",
        description=DESCRIPTION,
        epilog=EPILOG,
        allow_abbrev=False,
    )
    parser.set_defaults(scopes={})

    add = parser.add_argument_group("cards and drivers").add_argument
    add(
        "--hca",
        action=_PerNode,
        metavar="MODEL[,KEY=VALUE...]",
        help="add a card: tavor, arbel-tavor, arbel (the default), sinai, hermon or connectx3, "
        "with keys such as bar2=1M, ddr=64M, ports=1, fw=5.1.400 or msix=off; or none",
    )
    add(
        "--driver",
        action=_PerNode,
        choices=["rthca", "stock", "none"],
        help="what is loaded first (default: rthca); with a driver, the ports are made Active",
    )
    add("--params", action=_PerNode, type=_words, metavar='"A=1 B=2"', help="module parameters")
    add(
        "--ipxe",
        action=_PerNode,
        type=Path,
        metavar="SCRIPT",
        help="after --node: that guest runs iPXE, with its own drivers, instead of Linux",
    )
    add(
        "--node",
        type=_positive,
        metavar="N",
        help="the --hca, --driver and --params that follow are for guest N only, counted from 1",
    )
    add("--fabric", type=_words, default=[], metavar='"..."', help="more arguments for vhca")

    add = parser.add_argument_group("guests").add_argument
    add("--nodes", type=_positive, metavar="N", help="how many guests (default: 1)")
    add("--cpus", type=_positive, default=1, metavar="N", help="CPUs of each (default: 1)")
    add("--memory", type=_size, default="2G", metavar="SIZE", help="RAM of each (default: 2G)")
    add("--iommu", action="store_true", help="add a strict virtual IOMMU")
    add("--keep-going", action="store_true", help="leave reports and complaints to the command")
    add("--icount", action="store_true", help="count instructions exactly")
    add("--plugin", metavar="FILE[,NAME=VALUE...]", help="load a plugin into QEMU")
    add("--append", action="append", default=[], metavar='"..."', help="more kernel command line")
    add(
        "--share",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="show a host folder at the same path",
    )
    add(
        "--kernel",
        type=lambda text: DEBUG_KERNEL if text == "debug" else Path(text).resolve(),
        metavar="debug|DIR",
        help="boot the debug kernel, with KASAN, lockdep and kmemleak; or another, from a folder "
        "like /lib/modules/RELEASE that has vmlinuz and build",
    )
    add(
        "--system",
        type=lambda text: Path(text).resolve(),
        metavar="DIR",
        help="boot an installed system, and shut it down after COMMAND: a folder with vmlinuz, "
        "initrd.img and root.img, as tests/package makes it",
    )

    add = parser.add_argument_group("the run").add_argument
    add(
        "--timeout",
        type=_positive,
        default=900,
        metavar="SECONDS",
        help="how long COMMAND may take (default: 900)",
    )
    add("--no-build", action="store_true", help="use what was built last")
    add("--build-only", action="store_true", help="build, and boot nothing")
    add(
        "-v",
        "--verbose",
        action="count",
        default=0,
        help="show the logs of the kernels and of vhca; twice, every firmware command too",
    )
    return parser


def _node(number: int, scopes: dict[int | None, dict[str, list[Any]]]) -> Node:
    settings = scopes.get(None, {}) | scopes.get(number, {})
    return Node(
        number=number,
        cards=[card for card in settings.get("hca", ["arbel"]) if card != "none"],
        driver=settings.get("driver", ["rthca"])[-1],
        params=[word for words in settings.get("params", []) for word in words],
        ipxe=settings.get("ipxe", [None])[-1],
    )


def parse(arguments: list[str]) -> Options:
    """Return the options, or exit with a message."""
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = _parser()
    given = parser.parse_args(arguments[:split])

    named = max(number or 1 for number in [*given.scopes, given.node])
    count = given.nodes or named
    if named > count:
        parser.error(f"--node {named}: there are only {count} guests, counted from 1")
    if count > MAX_NODES:
        parser.error(f"{count} guests: the most is {MAX_NODES}")
    if given.system:
        if count > 1 or given.kernel or not arguments[split + 1 :]:
            parser.error("--system is one guest with its own kernel, and needs a COMMAND")
        given.scopes.setdefault(1, {})["driver"] = ["none"]
    nodes = [_node(number, given.scopes) for number in range(1, count + 1)]
    if any(len(node.cards) > MAX_CARDS for node in nodes):
        parser.error(f"a guest takes at most {MAX_CARDS} cards")
    if nodes[0].ipxe:
        parser.error("--ipxe: guest 1 runs the command; choose another with --node")
    if any(node.params for node in nodes) and all(node.driver == "none" for node in nodes):
        parser.error("--params: --driver none loads no module to give them to")
    accelerator = os.environ.get("ACCEL") or "tcg"
    if accelerator not in ("tcg", "kvm"):
        parser.error(f"ACCEL={accelerator}: expected tcg or kvm")
    if given.icount and accelerator != "tcg":
        parser.error("--icount needs software emulation; unset ACCEL")

    return Options(
        nodes=nodes,
        command=arguments[split + 1 :],
        cpus=given.cpus,
        memory=given.memory,
        iommu=given.iommu,
        keep_going=given.keep_going,
        icount=given.icount,
        plugin=given.plugin,
        append=given.append,
        shares=given.share,
        fabric=given.fabric,
        kernel=given.kernel,
        system=given.system,
        timeout=given.timeout,
        build=not given.no_build,
        boot=not given.build_only,
        verbose=given.verbose,
        accelerator=accelerator,
    )
