"""One explanation, laid out for a terminal or for a notebook."""

import math
import textwrap
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from html import escape

_WIDTH = 88


@dataclass(frozen=True)
class Section:
    heading: str
    paragraphs: list[str]
    #: Rows of cells, the header first.
    table: list[list[str]] | None = None


@dataclass(frozen=True)
class Report:
    title: str
    sections: list[Section]

    def text(self) -> str:
        lines = [self.title]
        for section in self._filled():
            lines += ["", section.heading]
            for paragraph in section.paragraphs:
                lines += textwrap.wrap(
                    paragraph, _WIDTH, initial_indent="  ", subsequent_indent="    "
                )
            if section.table:
                widths = [max(map(len, each)) for each in zip(*section.table, strict=True)]
                for label, *cells in section.table:
                    padded = map(str.rjust, cells, widths[1:])
                    lines.append("  " + "   ".join([label.ljust(widths[0]), *padded]))
        return "\n".join(lines)

    def html(self) -> str:
        parts = [_element("h4", self.title)]
        for section in self._filled():
            items = "".join(_element("li", each) for each in section.paragraphs)
            parts += [_element("strong", section.heading), f"<ul>{items}</ul>"]
            if section.table:
                rows = (
                    "".join(_element("td" if number else "th", cell) for cell in row)
                    for number, row in enumerate(section.table)
                )
                parts.append(f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>")
        return f'<div style="max-width: 48em">{"".join(parts)}</div>'

    def _filled(self) -> list[Section]:
        return [each for each in self.sections if each.paragraphs or each.table]


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def round_down(value: float, digits: int = 3) -> str:
    """A lower bound as text that is still one."""
    return _round(value, digits, ROUND_FLOOR)


def round_up(value: float, digits: int = 3) -> str:
    """An upper bound as text that is still one."""
    return _round(value, digits, ROUND_CEILING)


def _round(value: float, digits: int, rounding: str) -> str:
    if math.isinf(value):
        return "inf"
    # Twelve digits first, so that 0.2 stored as 0.20000000000000007 stays 0.2.
    rounded = Context(digits, rounding).plus(Decimal(f"{value:.12g}"))
    return f"{float(rounded):.{digits}g}"


def confidence(delta: float) -> str:
    """``1 - delta`` as a percentage, never rounded up to certainty."""
    return f"{round_down(100 * (1 - delta), 10)}%" if delta >= 1e-10 else f"1 - {delta:g}"
