# SPDX-License-Identifier: GPL-2.0
"""Compares two drivers' traces word by word. Usage: compare.py FAMILY STOCK_FOLDER RTHCA_FOLDER

A trace entry is named "SAMPLE KIND", such as "ud_send send" or "rc_srq SW2HW_SRQ". Two words are
the same if their bits are, outside the masks that apply, or if both are the same one of the keys,
addresses and QP numbers that the test module noted.
"""

import csv
import json
import re
import struct
import sys
from collections import defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import zip_longest
from pathlib import Path

HERE = Path(__file__).parent
END_OF_LIST_KEY = 0x100
CONTEXTS = r"\w+_QP|SW2HW_CQ|SW2HW_SRQ"
# What is compared of each sample. Elsewhere regions hold rings, which each driver places its way.
KINDS = {
    "special_qps": r"(RST2INIT|INIT2RTR|RTR2RTS)_QP",
    "mads": r"send|doorbell-0x10",
    "*_region": r"SW2HW_MPT",
    "user_*": rf"{CONTEXTS}|SW2HW_MPT",
    "*": rf"{CONTEXTS}|send|receive|shared-receive|doorbell-0x1[08]",
}


@dataclass(eq=False)
class Mask:
    """One row of a table: bits that may differ."""

    patterns: list[str]
    offset: int
    bits: int
    field: str
    is_used: bool = False

    def applies_to(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.patterns)


def read_masks(name: str, family: str) -> list[Mask]:
    with (HERE / name).open() as file:
        return [
            Mask(
                [pattern.strip(" `") for pattern in row["Entries"].split(",")],
                int(row["Offset"], 16),
                int(row["Mask"], 16),
                row["Field"],
            )
            for row in csv.DictReader(file)
            if family in row["Families"].lower() or row["Families"] == "All"
        ]


def up_to_end_of_list(words: list[int]) -> list[int]:
    """Return a receive without what the card ignores, which is left from earlier ones."""
    keys = words[1::4]
    return words[: 4 * keys.index(END_OF_LIST_KEY)] if END_OF_LIST_KEY in keys else words


class Trace:
    """What one driver handed the card for one sample."""

    def __init__(self, path: Path) -> None:
        kinds = next(kinds for name, kinds in KINDS.items() if fnmatchcase(path.stem, name))
        notes = re.findall(r"^value \w+ (\d+) (\d+)$", path.with_suffix(".notes").read_text(), re.M)
        self.values = [(int(first), int(count)) for first, count in notes]
        self.entries = defaultdict(list)
        for entry in map(json.loads, path.read_text().splitlines()):
            kind, data = entry["kind"], bytes.fromhex(entry["bytes"])
            kind += f"-{entry['number']:#x}" if kind == "doorbell" else ""
            if re.fullmatch(kinds, kind) and data:
                words = [word for (word,) in struct.iter_unpack(">I", data)]
                self.entries[kind].append(up_to_end_of_list(words) if "receive" in kind else words)
        if path.stem.endswith("_region"):
            # The regions before the last are those that a driver makes for a PD.
            del self.entries["SW2HW_MPT"][:-1]

    def meanings(self, word: int) -> set[tuple[int, int]]:
        """Return which of the noted values this word could be."""
        return {
            (index, word - first)
            for index, (first, count) in enumerate(self.values)
            if 0 <= word - first < count
        }


def differences(sample: str, stock: Trace, rthca: Trace, masks: list[Mask]):
    """Yield a key and a description for each difference that no mask covers."""
    if not stock.entries:
        yield sample, f"{sample}: nothing was recorded"
    for kind in stock.entries | rthca.entries:
        name, theirs, ours = f"{sample} {kind}", stock.entries[kind], rthca.entries[kind]
        if len(theirs) != len(ours):
            yield name, f"{name}: {len(theirs)} entries from stock, {len(ours)} from rthca"
        applicable = [mask for mask in masks if mask.applies_to(name)]
        for number, pair in enumerate(zip(theirs, ours, strict=False)):
            if len(pair[0]) != len(pair[1]):
                yield name, f"{name} {number}: {len(pair[0])} words, and {len(pair[1])} from rthca"
            for index, (one, other) in enumerate(zip_longest(*pair, fillvalue=0)):
                bits = one ^ other
                if not bits or stock.meanings(one) & rthca.meanings(other):
                    continue
                for mask in applicable:
                    if mask.offset == 4 * index and mask.bits & bits:
                        mask.is_used = True
                        bits &= ~mask.bits
                if bits:
                    text = f"stock {one:08x}, rthca {other:08x}, in bits {bits:08x}"
                    yield (kind, index), f"{name} {number} at {4 * index:#04x}: {text}"


def main(family: str, stock_folder: str, rthca_folder: str) -> bool:
    intended = read_masks("differences.csv", family)
    masks = read_masks("allocated.csv", family) + intended
    found, compared = {}, 0
    for path in sorted(Path(stock_folder).glob("*.trace")):
        stock, rthca = Trace(path), Trace(Path(rthca_folder, path.name))
        compared += sum(map(len, stock.entries.values()))
        for key, text in differences(path.stem, stock, rthca, masks):
            found.setdefault(key, text)
    stale = [
        f"{mask.field} is listed, but does not differ" for mask in intended if not mask.is_used
    ]
    print(*found.values(), *stale, f"{compared} entries were compared", sep="\n")
    return bool(compared and not found and not stale)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
