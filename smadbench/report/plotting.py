"""The shared style, layout and rendering of figures."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from math import ceil
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from smadbench.errors import sanitize_text

# Okabe and Ito's palette for colour-blind readers. Lines also differ in dash pattern.
SOURCE_COLOR = "#D55E00"
REFERENCE_COLOR = "#0072B2"
GREEN = "#009E73"
GREY = "#555555"
LIGHT_GREY = "#bbbbbb"
_SERIES_COLORS = (SOURCE_COLOR, REFERENCE_COLOR, GREEN, GREY, "#CC79A7", "#E69F00")
_SERIES_MARKERS = "os^Dv*"

WIDTH_IN = 7.2  # two columns of a journal
MAX_PANELS = 12

_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "lines.linewidth": 1.1,
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "svg.hashsalt": "smadbench",  # makes element IDs reproducible
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Drawing:
    """A matplotlib figure, with the stem of its files and its caption."""

    name: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class RenderedFigure:
    """A drawing as SVG and PDF."""

    name: str
    caption: str
    svg: bytes
    pdf: bytes


class LineStyle(NamedTuple):
    """The legend label, colour and matplotlib line style of one series."""

    label: str
    color: str
    dash: str


def make_system_styles(source: str, reference: str) -> tuple[LineStyle, LineStyle]:
    """Make the line styles of the source and of the reference, labelled with their names."""
    return LineStyle(source, SOURCE_COLOR, "-"), LineStyle(reference, REFERENCE_COLOR, "--")


@contextmanager
def use_style() -> Iterator[None]:
    """Replace the user's matplotlib settings with the report's, within the context."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def shorten_label(text: str, max_length: int = 34) -> str:
    """Remove control characters from ``text``, and truncate it to ``max_length`` characters."""
    text = sanitize_text(text)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def create_panels(
    count: int, max_columns: int, x_label: str, y_label: str, *, height: float = 1.6, title_lines: int = 1
) -> tuple[Figure, list[Axes]]:
    """Create a grid of panels with shared axis labels, and a top margin for a legend.

    Parameters
    ----------
    count
        The number of panels.
    max_columns
        The largest number of panels in a row.
    x_label, y_label
        The labels of the whole figure.
    height
        The height of one panel with its tick labels, in inches.
    title_lines
        The number of lines to reserve for each panel's title.
    """
    column_count = min(max_columns, count)
    row_count = ceil(count / column_count)
    # All lengths are in inches.
    top_margin = 0.32 + 0.15 * title_lines
    bottom_margin = 0.5
    row_gap = 0.32 + 0.14 * title_lines
    axes_height = height - 0.4
    figure_height = top_margin + bottom_margin + row_count * axes_height + (row_count - 1) * row_gap
    figure_width = WIDTH_IN if column_count > 1 else WIDTH_IN * 0.62
    figure = Figure((figure_width, figure_height))
    grid = figure.add_gridspec(
        row_count,
        column_count,
        left=0.68 / figure_width,
        right=1 - 0.12 / figure_width,
        top=1 - top_margin / figure_height,
        bottom=bottom_margin / figure_height,
        hspace=row_gap / axes_height,
        wspace=0.42 / (figure_width / column_count - 0.5),
    )
    axes = [figure.add_subplot(grid[index]) for index in range(count)]
    for panel in axes:
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    figure.supxlabel(x_label, y=0.06 / figure_height, size=8)
    figure.supylabel(y_label, x=0.06 / figure_width, size=8)
    return figure, axes


def add_legend(figure: Figure, entries: Sequence[tuple[str, str, Any]]) -> None:
    """Add a legend above the panels; each of ``entries`` is a label, a colour and a line style."""
    lines = [Line2D([], [], color=color, linestyle=dash) for _, color, dash in entries]
    labels = [shorten_label(label) for label, _, _ in entries]
    figure.legend(lines, labels, loc="upper center", ncols=len(lines), borderaxespad=0.1)


def draw_dot_plot(
    series: Mapping[str, Mapping[str, tuple[float | None, tuple[float, float] | None]]], x_label: str
) -> Figure:
    """Draw values with their CIs, one row for each label.

    Parameters
    ----------
    series
        By series name and row label, a non-negative value and its CI; either may be None.
    x_label
        The label of the value axis.
    """
    labels = list(dict.fromkeys(label for points in series.values() for label in points))
    figure = Figure((WIDTH_IN, 1.1 + len(labels) * (0.16 + 0.04 * len(series))), layout="constrained")
    panel = figure.add_subplot()
    styles = cycle(zip(_SERIES_COLORS, _SERIES_MARKERS))
    for index, ((name, points), (color, marker)) in enumerate(zip(series.items(), styles)):
        shift = 0.6 * (index - (len(series) - 1) / 2) / len(series)
        values = {label: value for label, (value, _) in points.items() if value is not None}
        positions = [labels.index(label) + shift for label in values]
        panel.plot(list(values.values()), positions, marker, color=color, ms=4, label=shorten_label(name))
        for label, position in zip(values, positions):
            _, interval = points[label]
            if interval:
                panel.plot(interval, [position, position], color=color, linewidth=0.8)
    all_values = [value for points in series.values() for value, _ in points.values() if value is not None]
    panel.set_yticks(range(len(labels)), [shorten_label(label, 44) for label in labels])
    panel.set(xlabel=x_label, xlim=(0, 1.15 * max(all_values, default=1) or 1), ylim=(len(labels) - 0.5, -0.5))
    panel.grid(axis="x", color="#dddddd", linewidth=0.5)
    if len(series) > 1:
        figure.legend(loc="outside upper center", ncols=min(len(series), 5))
    return figure


def render_figure(drawing: Drawing, simulated: bool) -> RenderedFigure:
    """Render ``drawing``, labelled if it is ``simulated``. The files have no dates, so that they are reproducible."""
    if simulated:
        drawing.figure.text(0.995, 0.005, "simulated data", ha="right", va="bottom", size=7, color=GREY, style="italic")
    svg = io.BytesIO()
    drawing.figure.savefig(svg, format="svg", metadata={"Date": None})
    pdf = io.BytesIO()
    drawing.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return RenderedFigure(drawing.name, drawing.caption, svg.getvalue(), pdf.getvalue())
