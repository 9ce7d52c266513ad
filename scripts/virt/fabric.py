# SPDX-License-Identifier: GPL-2.0
"""The vhca process: every guest's cards, and the switches between them."""

import asyncio
import os
from asyncio.subprocess import DEVNULL, PIPE, Process
from pathlib import Path

from . import PROGRAMS, RunError
from .link import Kind, Sink
from .logs import VHCA_TROUBLE, Log
from .options import Options

STOP_SECONDS = 30


class Fabric:
    """A running vhca."""

    def __init__(self, options: Options, sockets: Path) -> None:
        self.log = Log("vhca", VHCA_TROUBLE, echo=options.verbose > 0)
        self._options = options
        self._sockets = sockets
        self._process: Process | None = None

    async def start(self) -> asyncio.Task[None]:
        """Start vhca, and once it listens return a task that ends when it does."""
        nodes = self._options.nodes
        cards = [f"--card={node.number}:{card}" for node in nodes for card in node.cards]
        self._process = await asyncio.create_subprocess_exec(
            PROGRAMS / "vhca",
            *[f"--dir={self._sockets}", *cards, *self._options.fabric],
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=os.environ | ({"VHCA_LOG": "debug"} if self._options.verbose > 1 else {}),
            start_new_session=True,
        )
        assert self._process.stdout and self._process.stderr
        running = asyncio.create_task(self.log.follow(self._process.stderr))
        if await self._process.stdout.readline() != b"ready\n":
            await running
            raise RunError("vhca did not start")
        return running

    async def control(self, node: int, arguments: list[str], replies: Sink) -> int:
        """Run vhcactl for a guest's cards, and return its exit status."""
        process = await asyncio.create_subprocess_exec(
            PROGRAMS / "vhcactl",
            *[f"--socket={self._sockets}/control-{node}.sock", *arguments],
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
        )
        output, errors = await process.communicate()
        replies(Kind.OUTPUT, output)
        replies(Kind.ERRORS, errors)
        return await process.wait()

    async def stop(self) -> bool:
        """Stop vhca, and tell whether it was content."""
        if self._process is None:
            return True
        assert self._process.stdin
        self._process.stdin.close()
        try:
            await asyncio.wait_for(self._process.wait(), STOP_SECONDS)
        except TimeoutError:
            self._process.kill()
        return await self._process.wait() == 0
