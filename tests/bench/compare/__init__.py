# SPDX-License-Identifier: GPL-2.0
"""Measures rthca beside the stock drivers. See Documentation/performance.rst."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]
OUTPUT = CHECKOUT / "build/bench"

FAMILIES = ("tavor", "arbel", "hermon")
DRIVERS = ("stock", "rthca")

# For each label, its measures: `figures["empty poll_cq"]["instructions"]`.
type Figures = dict[str, dict[str, float]]
