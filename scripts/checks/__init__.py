# SPDX-License-Identifier: GPL-2.0
"""The body of `make lint`, `make test` and `make soak`."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent.parent
