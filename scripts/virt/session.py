# SPDX-License-Identifier: GPL-2.0
"""One run: the fabric, its guests, the command, and the verdict."""

import asyncio
import contextlib
import functools
import os
import shutil
import sys
import tempfile
import termios
import threading
from collections.abc import Awaitable, Coroutine, Iterator
from pathlib import Path

from . import CHECKOUT, RunError, initramfs, qemu
from .fabric import Fabric
from .guest import Guest
from .kernel import Kernel
from .link import Kind, Sink
from .options import Options

# After the first sign of trouble: time for the rest of the report, and for the test to name itself.
GRACE_SECONDS = 10
BOOT_SECONDS = 400
DIAGNOSIS_SECONDS = 30
INPUT_CHUNK = 32 << 10

SHOW_HANG = ["ps -eo pid,stat,wchan:24,args -H | grep -v ']$' >&2; echo w >/proc/sysrq-trigger"]


def _print(kind: Kind, payload: bytes) -> None:
    stream = sys.stdout if kind == Kind.OUTPUT else sys.stderr
    try:
        stream.buffer.write(payload)
        stream.buffer.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print_aside(_kind: Kind, payload: bytes) -> None:
    _print(Kind.ERRORS, payload)


@contextlib.contextmanager
def _terminal_kept() -> Iterator[None]:
    """Undo what QEMU does to the terminal for a shell; it is killed before it can."""
    modes = termios.tcgetattr(0) if os.isatty(0) else None
    blocking = [os.get_blocking(descriptor) for descriptor in (0, 1)]
    try:
        yield
    finally:
        for descriptor, state in enumerate(blocking):
            os.set_blocking(descriptor, state)
        if modes:
            termios.tcsetattr(0, termios.TCSANOW, modes)


async def _step(guest: Guest, command: list[str]) -> None:
    if await guest.run(command, _print_aside)[1] != 0:
        raise RunError(f"{guest.log.name}: `{' '.join(command)}` failed")


def _boot(options: Options, kernel: Kernel | None, folder: Path) -> qemu.Boot:
    shares = sorted({CHECKOUT, *options.shares})
    if kernel:
        return qemu.Boot(kernel.image, initramfs.make(folder, kernel, shares), shares, folder)
    assert options.system
    image, archive, disk = (options.system / name for name in ("vmlinuz", "initrd.img", "root.img"))
    return qemu.Boot(image, archive, shares, folder, disk)


class Session:
    """Boots the guests, runs the command, and leaves nothing behind."""

    def __init__(self, options: Options, kernel: Kernel | None) -> None:
        self._options = options
        self._folder = tempfile.TemporaryDirectory(prefix="vm-")
        folder = Path(self._folder.name)
        boot = _boot(options, kernel, folder)
        self._fabric = Fabric(options, folder)
        self._guests = [Guest(options, boot, node) for node in options.nodes]
        self._linux = [guest for guest in self._guests if not guest.node.ipxe]
        self._logs = [self._fabric.log, *(guest.log for guest in self._guests)]
        self._tasks: set[asyncio.Task[None]] = set()
        self._processes: list[Awaitable[object]] = []
        self._failures: asyncio.Queue[str] = asyncio.Queue()
        self._may_stop: set[str] = set()

    async def run(self) -> int:
        """Return the command's exit status, or show the logs and raise RunError."""
        with self._folder, contextlib.nullcontext() if self._options.command else _terminal_kept():
            failure = None
            try:
                status = await self._supervise()
            except RunError as error:
                failure = str(error)
            finally:
                # vhca goes last: a guest must not see its card vanish.
                await asyncio.gather(*(guest.stop() for guest in self._guests))
                content = await self._fabric.stop()
                await asyncio.gather(*self._processes)

        troubles = [trouble for log in self._logs if (trouble := log.trouble())]
        if self._options.keep_going and not failure:
            return status
        failure = "; ".join(troubles) or failure or (None if content else "vhca reported a failure")
        if failure:
            for log in self._logs:
                log.show()
            raise RunError(failure)
        return status

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _fail_after(self, event: Awaitable[object], reason: str, delay: float) -> None:
        async def watch() -> None:
            await event
            await asyncio.sleep(delay)
            self._failures.put_nowait(reason)

        self._spawn(watch())

    def _watch_process(self, name: str, running: Awaitable[object]) -> None:
        async def watch() -> None:
            await running
            if name not in self._may_stop:
                self._failures.put_nowait(f"{name} stopped unexpectedly")

        self._processes.append(running)
        self._spawn(watch())

    async def _supervise(self) -> int:
        if any(node.cards for node in self._options.nodes):
            self._watch_process("vhca", await self._fabric.start())
        for guest in self._guests:
            running = await guest.start(functools.partial(self._route, guest))
            self._watch_process(guest.log.name, running)
        if self._options.command and not self._options.keep_going:
            for log in self._logs:
                self._fail_after(log.troubled.wait(), f"trouble in {log.name}", GRACE_SECONDS)

        work = asyncio.create_task(self._work())
        failure = asyncio.create_task(self._failures.get())
        await asyncio.wait([work, failure], return_when=asyncio.FIRST_COMPLETED)
        if work.done():
            return work.result()
        work.cancel()
        raise RunError(failure.result())

    async def _work(self) -> int:
        is_slow = self._options.system or self._options.kernel
        patience = max(self._options.timeout if is_slow else 0, BOOT_SECONDS)
        await self._in_time("the boot", patience, self._bring_up())
        if self._options.command:
            status = await self._in_time("the command", self._options.timeout, self._run_command())
        else:
            size = shutil.get_terminal_size()
            shell = ["console-shell", os.environ.get("TERM", "vt100"), *map(str, size)]
            status = await self._guests[0].run(shell, _print)[1]
        if self._options.kernel:
            searches = asyncio.gather(*(_step(guest, ["find-leaks"]) for guest in self._linux))
            await self._in_time("the search for leaks", patience, searches)
        if self._options.system:
            self._may_stop.add(self._guests[0].log.name)
            await self._in_time("the shutdown", patience, self._guests[0].shut_down())
        return status

    async def _in_time[T](self, what: str, seconds: int, work: Awaitable[T]) -> T:
        try:
            return await asyncio.wait_for(work, seconds)
        except TimeoutError:
            booted = (guest for guest in self._guests if guest.link.booted.is_set())
            for guest in booted:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(guest.run(SHOW_HANG, _print)[1], DIAGNOSIS_SECONDS)
            raise RunError(f"{what} took more than {seconds} s") from None

    async def _bring_up(self) -> None:
        async def load(guest: Guest) -> None:
            await guest.link.booted.wait()
            if guest in driven:
                await _step(guest, ["load-driver", guest.node.driver, *guest.node.params])

        driven = [g for g in self._linux if g.node.driver != "none" and g.node.cards]
        await asyncio.gather(*map(load, self._linux))
        for guest in driven:
            await _step(guest, ["fabric-up", "--start" if guest is driven[0] else "--wait"])

    async def _run_command(self) -> int:
        guest = self._guests[0]
        requests, status = guest.run(self._options.command, _print)
        loop = asyncio.get_running_loop()

        async def send(chunk: bytes) -> None:
            requests(Kind.INPUT, chunk)
            await guest.link.drain()

        def forward_input() -> None:
            # The run may end at any time. Reading a terminal would stop a job in the background.
            with contextlib.suppress(Exception):
                while not os.isatty(0) and (chunk := os.read(0, INPUT_CHUNK)):
                    asyncio.run_coroutine_threadsafe(send(chunk), loop).result()
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(requests, Kind.INPUT, b"")

        threading.Thread(target=forward_input, daemon=True).start()
        return await status

    def _route(
        self, caller: Guest, target: str, folder: str, command: list[str], replies: Sink
    ) -> Sink:
        """Start what a guest asked for with `on`, and return where its input goes."""
        for guest in self._linux:
            if target in (str(guest.node.number), guest.log.name):
                return guest.link.start(folder, command, replies)
        self._spawn(self._serve(caller, [target, *command], replies))
        return lambda _kind, _payload: None

    async def _serve(self, caller: Guest, request: list[str], replies: Sink) -> None:
        status = 0
        try:
            match request:
                case ["host", "vhcactl", *arguments]:
                    status = await self._fabric.control(caller.node.number, arguments, replies)
                case ["host", "hotplug", *arguments]:
                    await caller.hotplug(arguments)
                case _:
                    numbers = ", ".join(str(guest.node.number) for guest in self._linux)
                    raise RunError(f"no node '{request[0]}'; those that run Linux are {numbers}")
        except (RunError, OSError) as error:
            replies(Kind.ERRORS, f"vm: {error}\n".encode())
            status = 1
        replies(Kind.EXIT, bytes([status & 0xFF]))
