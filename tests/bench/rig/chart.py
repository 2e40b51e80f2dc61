"""Draws pairs of bars, each pair on a scale of its own."""

from collections.abc import Sequence
from typing import NamedTuple

WIDTH, LABELS, BARS, ROW = 720, 270, 370, 46
SERIES = (("bivy", "#1a7f37"), ("Terraform", "#8c959f"))


class Row(NamedTuple):
    label: str
    bivy: float
    terraform: float
    form: str


def draw(rows: Sequence[Row]) -> str:
    height = ROW * len(rows) + 48
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        '<text x="16" y="26" font-weight="bold">One EKS environment; less is better</text>',
    ]
    for index, (name, colour) in enumerate(SERIES):
        left = LABELS + 220 + 70 * index
        lines.append(f'<rect x="{left}" y="15" width="12" height="12" fill="{colour}"/>')
        lines.append(f'<text x="{left + 17}" y="26">{name}</text>')
    for index, (label, ours, theirs, form) in enumerate(rows):
        top = 44 + ROW * index
        lines.append(f'<text x="16" y="{top + 21}">{label}</text>')
        for y, value, (_, colour) in zip((top, top + 18), (ours, theirs), SERIES, strict=True):
            width = round(BARS * value / (max(ours, theirs) or 1))
            lines.append(
                f'<rect x="{LABELS}" y="{y}" width="{width}" height="15" fill="{colour}"/>'
            )
            lines.append(f'<text x="{LABELS + width + 6}" y="{y + 12}">{form.format(value)}</text>')
    return "\n".join([*lines, "</svg>\n"])
