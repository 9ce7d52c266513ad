# SPDX-License-Identifier: GPL-2.0
"""A failure must never get lost in the totals."""

import unittest

from checks.tally import Outcome, of_cargo, of_ktap


class Ktap(unittest.TestCase):
    def test_only_the_innermost_results_count(self):
        output = "# ok 1 a\n# not ok 2 b\nnot ok 1 x # exit=1\n# # ok 1 c\n# ok 1 d\nok 2 y\n"
        self.assertEqual(of_ktap(output), {Outcome.PASSED: 2, Outcome.FAILED: 1})

    def test_a_program_that_dies_after_passing_cases_fails(self):
        output = "# ok 1 a\nnot ok 1 x # TIMEOUT\n"
        self.assertEqual(of_ktap(output), {Outcome.PASSED: 1, Outcome.FAILED: 1})

    def test_a_skip_is_no_pass(self):
        output = "# ok 1 a # SKIP why\n# ok 2 b # XFAIL why\nok 1 x\n# 1..0 # SKIP\nok 2 y # SKIP\n"
        self.assertEqual(of_ktap(output), {Outcome.SKIPPED: 2, Outcome.EXPECTED_FAILURE: 1})

    def test_quoted_output_is_not_counted(self):
        self.assertEqual(of_ktap("# # | ok 1 a\n# not ok 1 b\n"), {Outcome.FAILED: 1})


class Cargo(unittest.TestCase):
    def test_summaries_add_up(self):
        output = (
            "test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured\n"
            "test result: FAILED. 2 passed; 4 failed; 0 ignored; 0 measured\n"
        )
        expected = {Outcome.PASSED: 5, Outcome.FAILED: 4, Outcome.SKIPPED: 1}
        self.assertEqual(of_cargo(output), expected)
