# SPDX-License-Identifier: GPL-2.0
"""A report goes to strangers, so it must not say whose machine it is."""

import runpy
import unittest

Mask = runpy.run_path("scripts/hardware-report")["Mask"]


class Masking(unittest.TestCase):
    def test_a_guid_has_one_name_in_every_notation(self):
        mask = Mask({"host"})
        for text in [
            "0x0002c90300a1b2c3",
            "0x2c90300a1b2c3",
            "0002:C903:00A1:B2C3",
            "fe80:0000:0000:0000:0002:c903:00a1:b2c3",
            "fe80::2:c903:a1:b2c3",
            "00-02-c9-03-00-a1-b2-c3",
            "80:00:04:04:fe:80:00:00:00:00:00:00:00:02:c9:03:00:a1:b2:c3",
            "ibx0002c90300a1b2c3",
        ]:
            self.assertRegex(mask(f"port {text}."), r"^port (0x|ibx)?<guid1>\.$")
        self.assertEqual(mask("0002c90300a1b2c4"), "<guid2>")

    def test_host_names_and_serial_numbers_go(self):
        masked = Mask({"db7.example.org"})("DB7 mthca0, db7.lan\n[SN] Serial number: MT1234X5\n")
        self.assertEqual(masked, "<host> mthca0, <host>\n[SN] Serial number: <serial>\n")

    def test_what_a_reader_needs_stays(self):
        text = "rthca 0000:01:00.0 [15b3:6282] ffffffffc0a1b2c3 0x0000000000100000 mthca0 5.3.0"
        self.assertEqual(Mask({"hca"})(text), text)
