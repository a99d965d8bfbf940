"""Draws each dispatch's errors as SVG, in colours that suit a light and a dark page."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

_WIDTH, _HEIGHT, _LEFT, _TOP, _RIGHT, _BOTTOM = 720, 250, 48, 28, 12, 36
_OWN, _ACCUMULATED, _BROKEN = "#4c8edb", "#e08a1e", "#d9463e"


def error_plot(rows: Sequence[tuple[str, float, float]]) -> str:
    """A bar for each own error and a line for the accumulated one. An infinite error reaches the top."""
    powers = [math.log10(error) for _, *errors in rows for error in errors if 0 < error < math.inf] or [-7.0]
    high = math.floor(max(powers)) + 1
    low, floor = max(math.ceil(min(powers)) - 1, high - 16), _HEIGHT - _BOTTOM
    step = (_WIDTH - _LEFT - _RIGHT) / max(len(rows), 1)

    def height(power: float) -> float:
        return round(floor - (floor - _TOP) * min(max((power - low) / (high - low), 0), 1), 1)

    def level(error: float) -> float:
        return height(math.log10(error)) if error > 0 else floor

    def label(x: float, y: float, text: object, anchor: str = "middle", color: str = "currentColor") -> str:
        return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{color}">{text}</text>'

    parts = []
    for power in range(high, low - 1, -math.ceil((high - low) / 8)):
        parts.append(f'<path d="M{_LEFT} {height(power)}H{_WIDTH - _RIGHT}" stroke="currentColor" opacity="0.15"/>')
        parts.append(label(_LEFT - 6, height(power) + 4, f"1e{power}", "end"))
    points, width = [], min(step * 0.7, 36)
    for number, (name, own, accumulated) in enumerate(rows):
        x = _LEFT + (number + 0.5) * step
        title = f"<title>{number}: {escape(name)}\nown {own:.1e}, accumulated {accumulated:.1e}</title>"
        bar = f'x="{x - width / 2:.1f}" y="{level(own)}" width="{width:.2f}" height="{floor - level(own):.1f}"'
        column = f'x="{x - step / 2:.1f}" y="{_TOP}" width="{step:.2f}" height="{floor - _TOP}"'
        parts.append(
            f'<g>{title}<rect {bar} fill="{_BROKEN if own == math.inf else _OWN}"/><rect {column} opacity="0"/></g>'
        )
        if not math.isnan(accumulated):
            points.append(f"{x:.1f},{level(accumulated)}")
            parts += [f'<circle cx="{x:.1f}" cy="{level(accumulated)}" r="3" fill="{_ACCUMULATED}"/>'] * (step > 8)
        if number % math.ceil(len(rows) / 16) == 0:
            parts.append(label(x, floor + 14, number))
    parts.append(f'<polyline points="{" ".join(points)}" fill="none" stroke="{_ACCUMULATED}" stroke-width="2"/>')
    parts.append(label((_LEFT + _WIDTH) / 2, _HEIGHT - 4, "dispatch"))
    parts += [
        label(_LEFT, 14, "■ own error", "start", _OWN),
        label(_LEFT + 90, 14, "● accumulated", "start", _ACCUMULATED),
    ]
    parts += [label(_LEFT + 200, 14, "■ not finite", "start", _BROKEN)] * any(row[1] == math.inf for row in rows)
    size = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" style="max-width:100%"'
    text = 'font-family="system-ui,sans-serif" font-size="11" role="img" aria-label="Error of each dispatch"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {text}>{"".join(parts)}</svg>'
