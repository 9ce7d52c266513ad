# SPDX-License-Identifier: GPL-2.0
"""One running guest."""

import asyncio
import contextlib
import json
import socket
from asyncio.subprocess import DEVNULL, PIPE, Process
from pathlib import Path

from . import RunError, qemu
from .link import Kind, Link, Router, Sink
from .logs import KERNEL_TROUBLE, Log
from .options import Node, Options


class Guest:
    """A QEMU process, with its console, its monitor and the link to its agent."""

    link: Link

    def __init__(self, options: Options, boot: qemu.Boot, node: Node) -> None:
        self.node = node
        self.log = Log(f"node{node.number}", KERNEL_TROUBLE, echo=options.verbose > 0)
        self._options = options
        self._boot = boot
        self._process: Process | None = None
        self._streams: dict[str, tuple[asyncio.StreamReader, asyncio.StreamWriter]] = {}
        self._monitor_free = asyncio.Lock()

    async def start(self, router: Router) -> asyncio.Future[tuple[None, None, None]]:
        """Start QEMU, and return a future that ends when it does."""
        with contextlib.ExitStack() as stack:
            theirs = {}
            for name in ("console", "link", "qmp"):
                ours, other = socket.socketpair()
                theirs[name] = stack.enter_context(other).fileno()
                self._streams[name] = await asyncio.open_connection(sock=ours)
            has_shell = self.node.number == 1 and not self._options.command
            self._process = await asyncio.create_subprocess_exec(
                *qemu.command(self._options, self._boot, self.node, theirs),
                stdin=None if has_shell else DEVNULL,
                stdout=None if has_shell else DEVNULL,
                stderr=PIPE,
                pass_fds=list(theirs.values()),
            )
        assert self._process.stderr
        self._streams["qmp"][1].write(b'{"execute": "qmp_capabilities"}')
        self.link = Link(self._streams["link"][1], router)
        return asyncio.gather(
            self.link.serve(self._streams["link"][0]),
            self.log.follow(self._streams["console"][0]),
            self.log.follow(self._process.stderr),
        )

    def run(self, command: list[str], output: Sink) -> tuple[Sink, asyncio.Future[int]]:
        """Start a command, and return where its input goes and its future exit status."""
        status: asyncio.Future[int] = asyncio.get_running_loop().create_future()

        def replies(kind: Kind, payload: bytes) -> None:
            if kind != Kind.EXIT:
                output(kind, payload)
            elif not status.cancelled():
                status.set_result(payload[0])

        return self.link.start(str(Path.cwd()), command, replies), status

    async def _ask_monitor(self, command: str, arguments: dict[str, object], until: str) -> None:
        reader, writer = self._streams["qmp"]
        async with self._monitor_free:
            writer.write(
                json.dumps({"execute": command, "arguments": arguments, "id": command}).encode()
            )
            async for line in reader:
                message = json.loads(line)
                if "error" in message:
                    raise RunError(message["error"]["desc"])
                if until in (message.get("id"), message.get("event")):
                    return

    async def hotplug(self, arguments: list[str]) -> None:
        """Pull or insert a card, and wait until QEMU has done so."""
        cards = [str(index) for index in range(len(self.node.cards))]
        match arguments:
            case ["add", card] if card in cards:
                device = qemu.card_device(self._boot, self.node, int(card))
                await self._ask_monitor("device_add", device, until="device_add")
            case ["remove", card] if card in cards:
                if "msix=off" not in self.node.cards[int(card)].split(","):
                    raise RunError("QEMU aborts when a card with MSI-X is pulled; use msix=off")
                await self._ask_monitor("device_del", {"id": f"card{card}"}, until="DEVICE_DELETED")
            case _:
                raise RunError(
                    f"usage: hotplug add|remove CARD, with CARD one of {', '.join(cards)}"
                )

    async def shut_down(self) -> None:
        """Have systemd reboot, as its owner would. QEMU then ends."""
        assert self._process
        self.run(["systemctl", "reboot"], lambda _kind, _payload: None)
        await self._process.wait()

    async def stop(self) -> None:
        """End QEMU. A guest has nothing to save, and with an IOMMU may abort at power-off."""
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
