"""Bar charts as SVG text, which is the same on every machine and reads well in a diff."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from datakit.runtime import printable

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 720, 200, 70, 40, 20
_LONGEST_NAME = 30


@dataclass(frozen=True)
class Bar:
    """`text` stands at the bar's end, and `whisker` spans an interval."""

    name: str
    value: float
    text: str
    whisker: tuple[float, float] | None = None


def bar_chart(title: str, bars: Sequence[Bar], *, full: float | None = None) -> str:
    """`full` is the value of a bar that spans the chart: by default, the longest."""
    scale = (_WIDTH - _LEFT - _RIGHT) / (full or max(bar.value for bar in bars) or 1)
    shapes = [_text(12, 24, title, 'font-size="15" font-weight="bold"')]
    for index, bar in enumerate(bars):
        shapes += _bar(bar, _TOP + index * _ROW, scale)
    height = _TOP + len(bars) * _ROW + 8
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
            f'viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="12" role="img">',
            f"<title>{escape(printable(title))}</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _bar(bar: Bar, y: int, scale: float) -> list[str]:
    name = bar.name if len(bar.name) <= _LONGEST_NAME else bar.name[: _LONGEST_NAME - 1] + "…"
    x = _LEFT + bar.value * scale
    shapes = [
        _text(_LEFT - 8, y + 11, name, 'text-anchor="end"'),
        f'<rect x="{_LEFT}" y="{y}" width="{x - _LEFT:.1f}" height="14" fill="#56b4e9"/>',
    ]
    if bar.whisker:
        low, high = (_LEFT + end * scale for end in bar.whisker)
        path = f"M{low:.1f} {y + 3}v8m0 -4H{high:.1f}m0 -4v8"
        shapes.append(f'<path d="{path}" fill="none" stroke="#111" stroke-width="1.5"/>')
        x = max(x, high)
    return [*shapes, _text(x + 6, y + 11, bar.text)]


def _text(x: float, y: int, text: str, style: str = 'fill="#222"') -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(printable(text))}</text>'
