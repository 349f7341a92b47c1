"""Record `examples/two-agents.sh` as the README's animation: `python scripts/record.py`.

The text is what the installed deltabox prints. Only the pace is made up.
"""

import subprocess
from html import escape
from itertools import accumulate
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COLUMNS, ROWS, ROW_HEIGHT, MARGIN = 100, 16, 19, 14
# By a line's first character: its colour, and the seconds before it appears.
LOOKS = {"#": ("#9aa5ff", 1.6), "$": ("#5fd08a", 0.8)}
OUTPUT = "#e2e5ee", 0.08
REST_SECONDS = 4


def animation(lines: list[str]) -> str:
    looks = [LOOKS.get(line[:1], OUTPUT) for line in lines]
    times = list(accumulate(pause for _, pause in looks))
    total = times[-1] + REST_SECONDS

    def steps(attribute: str, values: list[str], at: list[float]) -> str:
        keys = ";".join(f"{time / total:.4f}" for time in (0, *at))
        return (
            f'attributeName="{attribute}" values="{";".join(values)}" keyTimes="{keys}" '
            f'dur="{total:.1f}s" calcMode="discrete" repeatCount="indefinite"'
        )

    texts = [
        f'<text x="{MARGIN}" y="{(row + 1) * ROW_HEIGHT}" fill="{colour}" '
        f'xml:space="preserve">{escape(line)}'
        f"<animate {steps('opacity', ['0', '1'], [time])}/></text>"
        for row, (line, (colour, _), time) in enumerate(zip(lines, looks, times, strict=True))
        if line
    ]
    offsets = [f"0 {-row * ROW_HEIGHT}" for row in range(len(times[ROWS:]) + 1)]
    scroll = f'<animateTransform type="translate" {steps("transform", offsets, times[ROWS:])}/>'
    size = f'width="{COLUMNS * 8 + 2 * MARGIN}" height="{ROWS * ROW_HEIGHT + MARGIN}"'
    top = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="13">'
    screen = f'<rect {size} rx="8" fill="#14161c"/><g>'
    return "\n".join([top, screen, scroll, *texts, "</g></svg>\n"])


if __name__ == "__main__":
    printed = subprocess.check_output([ROOT / "examples/two-agents.sh"], text=True)
    (ROOT / "docs/images/two-agents.svg").write_text(animation(printed.strip().splitlines()))
