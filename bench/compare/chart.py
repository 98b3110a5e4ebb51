"""The README's chart: Pumice and its two fastest peers in the headline cases, as SVG for light and dark pages."""

from collections.abc import Iterator, Sequence
from html import escape

from .cases import PUMICE, Case
from .report import in_unit
from .results import Results

PANELS = {
    "models/Llama 2 7B Q4_0, generate 128": "Llama 2 7B Q4_0, generating",
    "models/Llama 2 7B Q4_0, read 512": "Llama 2 7B Q4_0, reading a prompt",
    "models/Llama 3 8B Q4_K_M, generate 128": "Llama 3 8B Q4_K_M, generating",
    "models/Llama 3 8B Q4_K_M, read 512": "Llama 3 8B Q4_K_M, reading a prompt",
    "sam2/Tiny, track": "SAM 2.1 Tiny, tracking",
    "sam2/Large, track": "SAM 2.1 Large, tracking",
}
COLUMNS, PANEL_WIDTH, PANEL_HEIGHT, LABEL_WIDTH, LONGEST_BAR, LINE = 2, 420, 110, 124, 220, 22
STYLE = """text { font: 13px system-ui, sans-serif; fill: #1f2328 } .ground { fill: #fff } .bold { font-weight: 600 }
.ours { fill: #d9622b } .peer { fill: #9aa4af }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } .ground { fill: #0d1117 } .peer { fill: #59636e } }"""


def panel(case: Case, results: Results) -> Iterator[str]:
    times = {name: figure["seconds"] for name, figure in results.figures[case.key].items()}
    yield f'<text y="14"><tspan class="bold">{escape(PANELS[case.key])}</tspan>, {case.unit}</text>'
    peers = sorted(times.keys() - {PUMICE}, key=times.__getitem__)
    for line, name in enumerate([PUMICE, *peers[:2]], 1):
        top, length = 4 + line * LINE, LONGEST_BAR * min(times.values()) / times[name]
        kind = "ours" if name == PUMICE else "peer"
        yield f'<text y="{top + 13}">{escape(name)}</text>'
        yield f'<rect class="{kind}" x="{LABEL_WIDTH}" y="{top}" width="{length:.1f}" height="17" rx="2"/>'
        yield f'<text x="{LABEL_WIDTH + length + 6:.1f}" y="{top + 13}">{in_unit(times[name], case.unit)}</text>'


def draw(cases: Sequence[Case], results: Results) -> str:
    measured = {case.key: case for case in cases if PUMICE in results.figures.get(case.key, {})}
    shown = [measured[key] for key in PANELS if key in measured]
    width, height = COLUMNS * PANEL_WIDTH, -(-len(shown) // COLUMNS) * PANEL_HEIGHT + 8
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}">']
    parts += f"<style>{STYLE}</style>", f'<rect class="ground" width="{width}" height="{height}"/>'
    for index, case in enumerate(shown):
        row, column = divmod(index, COLUMNS)
        parts.append(f'<g transform="translate({12 + column * PANEL_WIDTH} {10 + row * PANEL_HEIGHT})">')
        parts += *panel(case, results), "</g>"
    return "\n".join([*parts, "</svg>\n"])
