"""Results as text, a Markdown table and a chart."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from bench.measure import SUBJECT, Result, Target


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _limit(result: Result, target: Target) -> str:
    if target.reference is None:
        return f"{target.limit:g} {result.unit}"
    factor = f"{target.limit:g}" if target.limit >= 1 else f"1/{1 / target.limit:.0f}"
    return f"{factor} x {target.reference}"


def _verdict(result: Result, target: Target) -> str:
    figure = result.figure(target)
    if figure is None:
        return "not measured"
    ratio = f"{_number(figure)}: " if target.reference else ""
    return ratio + ("met" if figure <= target.limit else "**missed**")


def text(result: Result) -> Iterator[str]:
    yield result.work
    for name in result.samples:
        median, first = result.median(name), result.median(next(iter(result.samples)))
        figures = f"median {_number(median):>7} {result.unit}  p95 {_number(result.p95(name)):>7}"
        yield f"  {name:<18}{figures}  x {_number(median / first) if first else '-'}"
    for name, why in result.failures.items():
        yield f"  {name:<18}failed: {why}"
    for target in result.targets:
        yield f"  => {target.subject}, at most {_limit(result, target)}: {_verdict(result, target)}"


def table(results: Sequence[Result]) -> Iterator[str]:
    yield "| work | deltabox | target | ratio | the others |"
    yield "|---|---|---|---|---|"
    for result in results:
        subjects = {target.subject for target in result.targets}
        for target in result.targets:
            statistic = result.p95 if target.tail else result.median
            shown = {name: _number(statistic(name)) for name in result.samples}
            shown |= dict.fromkeys(result.failures, "failed")
            own = f"{shown.get(target.subject, '-')} {result.unit}"
            others = ", ".join(f"{name} {v}" for name, v in shown.items() if name not in subjects)
            cells = own, _limit(result, target), _verdict(result, target), others
            yield f"| {_label(result, target)} | {' | '.join(cells)} |"


def _label(result: Result, target: Target) -> str:
    detail = target.subject.removeprefix(SUBJECT).strip()
    label = f"{result.work} ({detail})" if detail and detail not in result.work else result.work
    return f"{label}, p95" if target.tail else label


def chart(results: Sequence[Result]) -> Iterator[str]:
    """An SVG with a bar per target: the figure as a share of its limit, on a log scale."""
    bars = [
        (_label(result, target), max(figure / target.limit, 1 / 16))
        for result in results
        for target in result.targets
        if (figure := result.figure(target)) is not None
    ]
    middle, height = 600, 20 * len(bars) + 50
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="900" height="{height}"'
    yield ' font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>'
    yield f'<text x="{middle}" y="18" text-anchor="middle">share of the target (left: met)</text>'
    for row, (label, share) in enumerate(bars):
        y, length = 30 + 20 * row, min(50 * math.log2(share), 240)
        colour = "#2a7d4f" if share <= 1 else "#b3362c"
        yield f'<text x="10" y="{y + 12}">{escape(label)}</text>'
        yield f'<rect x="{middle + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}"'
        yield f' height="15" fill="{colour}"/>'
        yield f'<text x="{middle + max(length, 0) + 5:.0f}" y="{y + 12}">{share:.2f}</text>'
    yield f'<path d="M{middle} 25V{height - 15}" stroke="#000"/></svg>'
