# SPDX-License-Identifier: GPL-2.0
"""Logs that are watched for signs of trouble."""

import asyncio
import contextlib
import re
import sys

KERNEL_TROUBLE = re.compile(
    r"\bBUG[: ]|WARNING: |\bOops\b|Kernel panic|general protection fault|UBSAN: |KASAN: "
    r"|rust_kernel: panicked|blocked for more than|detected stalls?|nobody cared"
    r"|DMAR: .*fault|DMA-API: .*(driver|tried)|new suspected memory leaks|-\[ cut here \]-"
)
VHCA_TROUBLE = re.compile(r"^vhca: complaint: |panicked at")

LINES_BEFORE = 40
LINES_AFTER = 120


class Log:
    """The lines of one kernel or program."""

    def __init__(self, name: str, trouble: re.Pattern[str], *, echo: bool) -> None:
        self.name = name
        self.lines: list[str] = []
        self.troubled = asyncio.Event()
        self._trouble = trouble
        self._first_trouble: int | None = None
        self._echo = echo

    async def follow(self, reader: asyncio.StreamReader) -> None:
        """Collect lines until the stream ends."""
        with contextlib.suppress(ConnectionError):
            async for raw in reader:
                line = raw.decode(errors="replace").rstrip()
                if self._first_trouble is None and self._trouble.search(line):
                    self._first_trouble = len(self.lines)
                    self.troubled.set()
                self.lines.append(line)
                if self._echo:
                    print(f"{self.name}| {line}", file=sys.stderr)

    def trouble(self) -> str | None:
        """Return the first sign of trouble."""
        if self._first_trouble is None:
            return None
        return f"{self.name}: {self.lines[self._first_trouble].removeprefix(f'{self.name}: ')}"

    def show(self) -> None:
        """Print the lines around the first trouble, or else the last ones."""
        if self._echo:
            return
        first = self._first_trouble
        anchor = len(self.lines) - LINES_AFTER if first is None else first
        start = max(anchor - LINES_BEFORE, 0)
        for line in self.lines[start : start + LINES_BEFORE + LINES_AFTER]:
            print(f"{self.name}| {line}", file=sys.stderr)
