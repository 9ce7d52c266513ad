# SPDX-License-Identifier: GPL-2.0
"""Every guest test trusts scripts/vm to notice trouble, so it is shown to."""

import subprocess
import tempfile
import unittest
from pathlib import Path

RUN_FAILED = 125
BARE = ["--hca", "none", "--driver", "stock"]


def vm(*arguments, stdin=""):
    return subprocess.run(["scripts/vm", *arguments], input=stdin, text=True, capture_output=True)


class Vm(unittest.TestCase):
    def assert_fails(self, result, status, cause):
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertIn(cause, result.stderr)

    def test_streams_status_and_shares_reach_the_host(self):
        with tempfile.TemporaryDirectory() as share:
            script = f"on 2 'hostname; cat; echo aside >&2; echo kept >{share}/file; exit 7'"
            result = vm(*BARE, "--nodes=2", "--share", share, "--", script, stdin="given\n")
            self.assert_fails(result, 7, "aside\n")
            self.assertEqual(result.stdout, "node2\ngiven\n")
            self.assertEqual(Path(share, "file").read_text(), "kept\n")

    def test_a_warning_fails_a_command_that_succeeded(self):
        result = vm(*BARE, "--", "echo '<4>WARNING: on purpose' >/dev/kmsg")
        self.assert_fails(result, RUN_FAILED, "WARNING: on purpose")

    def test_a_panic_shows_the_log(self):
        result = vm(*BARE, "--", "echo c >/proc/sysrq-trigger")
        self.assert_fails(result, RUN_FAILED, "Call Trace")

    def test_a_hang_shows_the_processes(self):
        result = vm(*BARE, "--timeout=1", "--", "sleep", "12345")
        self.assert_fails(result, RUN_FAILED, "sleep 12345")

    def test_a_complaint_fails_the_run(self):
        # The go bit of the command register, with an opcode that no card has.
        script = """
            card=/sys/bus/pci/devices/0000:01:00.0
            busybox devmem $(($(head -n 1 $card/resource | cut -d' ' -f1) + 0x80698)) 32 0xee0e8000
            vhcactl stats
        """
        self.assert_fails(vm("--driver=none", "--", script), RUN_FAILED, "vhca: complaint")

    def test_mistakes_are_named(self):
        for arguments, status, cause in [
            (["--nodes=2", "--node=3"], 2, "only 2 guests"),
            (["--memory=lots"], 2, "'lots' is not a size"),
            (["--driver=none", "--params=a=1"], 2, "loads no module"),
            (["--share=/no/such/folder"], 1, "not a folder"),
            (["--kernel=/no/such/folder"], RUN_FAILED, "no kernel"),
            (["--driver=stock", "--hca=mlx5"], RUN_FAILED, "mlx5"),
        ]:
            self.assert_fails(vm(*arguments, "--", "true"), status, cause)
