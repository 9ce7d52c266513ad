# SPDX-License-Identifier: GPL-2.0
"""The rows with a target above parity, as a chart."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from .rows import Result
from .tables import ratio_text

COLOURS = {"tavor": "#e69f00", "arbel": "#0072b2", "hermon": "#009e73"}
TICKS = (1, 2, 4, 8, 16, 32, 64)
LEFT, WIDTH, TOP, BAR, GAP = 270, 420, 56, 11, 10


def _x(ratio: float) -> float:
    return round(LEFT + WIDTH * math.log(min(max(ratio, 1), TICKS[-1]), TICKS[-1]), 1)


def write_chart(path: Path, results: dict[str, list[Result]]) -> None:
    """Draw a bar for each family and row, on a logarithmic scale, with a mark at its target."""
    everything = [result for found in results.values() for result in found]
    titles = list(dict.fromkeys(one.title for one in everything if (one.target or 0) > 1))
    pitch = BAR * len(results) + GAP
    bottom = TOP + pitch * len(titles)
    size = f"0 0 {LEFT + WIDTH + 50} {bottom + 10}"
    svg = Element(
        "svg", xmlns="http://www.w3.org/2000/svg", viewBox=size, style="font:12px sans-serif"
    )

    def draw(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        SubElement(svg, tag, named).text = text

    draw("rect", width="100%", height="100%", fill="white")
    draw("text", "Stock cost / rthca's cost; | is the target", x=8, y=20, font_weight="bold")
    for index, family in enumerate(results):
        draw("text", f"■ {family.title()}", x=LEFT + 90 * (index + 1), y=20, fill=COLOURS[family])
    for tick in TICKS:
        draw("line", x1=_x(tick), x2=_x(tick), y1=TOP - 6, y2=bottom, stroke="#ddd")
        draw("text", str(tick), x=_x(tick), y=TOP - 10, text_anchor="middle")
    for row, title in enumerate(titles):
        top = TOP + row * pitch
        draw("text", title, x=LEFT - 8, y=top + (pitch - GAP) // 2 + 4, text_anchor="end")
        for index, (family, found) in enumerate(results.items()):
            result = next((one for one in found if one.title == title), None)
            if result is None or result.ratio is None:
                continue
            y, end, target = top + index * BAR, _x(result.ratio), _x(result.target or 1)
            draw(
                "rect",
                x=LEFT,
                y=y,
                width=round(end - LEFT, 1),
                height=BAR - 1,
                fill=COLOURS[family],
            )
            draw("line", x1=target, x2=target, y1=y, y2=y + BAR, stroke="black")
            draw("text", ratio_text(result.ratio), x=max(end, target) + 4, y=y + 9, font_size=10)
    indent(svg)
    ElementTree(svg).write(path, encoding="utf-8")
