# SPDX-License-Identifier: GPL-2.0
"""Commands and their streams, over a guest's serial port. agent/src/frame.rs is the other end."""

import asyncio
import itertools
import os
import struct
from collections.abc import Callable
from enum import IntEnum

HEADER = struct.Struct("<IBI")


class Kind(IntEnum):
    """What a frame's payload means."""

    HELLO = 0
    START = 1
    INPUT = 2
    OUTPUT = 3
    ERRORS = 4
    EXIT = 5
    HANG_UP = 6


# One direction of a channel.
Sink = Callable[[Kind, bytes], None]
# Takes the target, folder and words of a guest's `on`, and where the replies go.
Router = Callable[[str, str, list[str], Sink], Sink]


class Link:
    """The host's end of one guest's port."""

    def __init__(self, writer: asyncio.StreamWriter, router: Router) -> None:
        self.booted = asyncio.Event()
        self._writer = writer
        self._router = router
        self._channels: dict[int, Sink] = {}
        self._numbers = itertools.count(2, 2)

    def _sink(self, channel: int) -> Sink:
        def send(kind: Kind, payload: bytes) -> None:
            if not self._writer.is_closing():
                self._writer.write(HEADER.pack(channel, kind, len(payload)) + payload)

        return send

    def start(self, folder: str, command: list[str], replies: Sink) -> Sink:
        """Start a command in the guest, and return where its input goes."""
        channel = next(self._numbers)
        self._channels[channel] = replies
        requests = self._sink(channel)
        requests(Kind.START, b"\0".join(map(os.fsencode, ["", folder, *command])))
        return requests

    async def drain(self) -> None:
        """Wait until the guest has taken most of what was sent."""
        await self._writer.drain()

    async def serve(self, reader: asyncio.StreamReader) -> None:
        """Hand out the guest's frames until it stops."""
        while True:
            try:
                channel, kind, length = HEADER.unpack(await reader.readexactly(HEADER.size))
                payload = await reader.readexactly(length)
            except (asyncio.IncompleteReadError, ConnectionError):
                return
            if kind == Kind.HELLO:
                self.booted.set()
            elif kind == Kind.START:
                target, folder, *command = map(os.fsdecode, payload.split(b"\0"))
                self._channels[channel] = self._router(target, folder, command, self._sink(channel))
            elif kind in (Kind.EXIT, Kind.HANG_UP):
                self._channels.pop(channel)(Kind(kind), payload)
            else:
                self._channels[channel](Kind(kind), payload)
