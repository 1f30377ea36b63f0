"""The chart: each server's CPU time per message as a share of Tokio's, in SVG."""

from collections.abc import Iterator
from html import escape

from .results import Results, Series
from .targets import MIO, NETTY, TOKIO, URING
from .workloads import WORKLOADS

#: Told apart by lightness too, for readers who cannot tell them by hue.
_COLOURS = {URING: "#08519c", MIO: "#6baed6", TOKIO: "#969696", NETTY: "#fdae6b"}

_WIDTH, _LEFT, _TOP = 720, 90, 84
_BAR, _GAP = 15, 14
_PIXELS_PER_TOKIO = 300
#: A longer bar is cut here, and its label tells the rest.
_LONGEST = 1.85

Ratios = dict[str, float]


def render(results: Results) -> str:
    groups = {
        workload.name: ratios
        for workload in WORKLOADS.values()
        if workload.is_timed and (ratios := _ratios(workload.name, results))
    }
    bars: list[str] = []
    bottom = _TOP
    for workload, ratios in groups.items():
        bars += _group(workload, ratios, bottom)
        bottom += len(ratios) * _BAR + _GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom}"'
            ' font-family="sans-serif" font-size="12">',
            _box(0, 0, _WIDTH, bottom, "white"),
            *_heading(results.machine),
            *bars,
            "</svg>\n",
        ]
    )


def _ratios(workload: str, results: Results) -> Ratios:
    return {
        server: ratio
        for server in _COLOURS
        if (ratio := results.ratio(Series(workload, server), Series(workload, TOKIO)))
    }


def _heading(machine: str) -> Iterator[str]:
    title = "Server CPU time per message, relative to Tokio (less is better)"
    yield _text(_LEFT, 22, title, 'font-size="15" font-weight="bold"')
    yield _text(_LEFT, 40, machine, 'fill="#555"')
    for place, (server, colour) in enumerate(_COLOURS.items()):
        yield _box(_LEFT + 130 * place, 54, 12, 12, colour)
        yield _text(_LEFT + 130 * place + 17, 64, server)


def _group(workload: str, ratios: Ratios, top: int) -> Iterator[str]:
    yield _text(_LEFT - 10, top + len(ratios) * _BAR // 2 + 4, workload, 'text-anchor="end"')
    for place, (server, ratio) in enumerate(ratios.items()):
        y, length = top + place * _BAR, round(min(ratio, _LONGEST) * _PIXELS_PER_TOKIO)
        yield _box(_LEFT, y, length, _BAR - 2, _COLOURS[server])
        yield _text(_LEFT + length + 5, y + 11, f"{ratio:.2f}")


def _box(x: int, y: int, width: int, height: int, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>'


def _text(x: int, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'
