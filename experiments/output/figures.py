"""What every figure shares: fit for print, and readable in greyscale."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from govgym.experiments.output.curves import Curve
from govgym.experiments.output.staging import Staging
from govgym.experiments.output.tables import number

FORMATS = ("png", "svg")


class Look(NamedTuple):
    """How one series is drawn. Line, marker and hatch each tell it apart without the colour."""

    color: str
    linestyle: str | tuple[int, tuple[float, ...]]
    marker: str
    hatch: str


# Colours of Okabe and Ito, which stay distinct under colour blindness.
LOOKS = (
    Look("#0072B2", "-", "o", ""),
    Look("#E69F00", (0, (5, 2)), "s", "////"),
    Look("#D55E00", (0, (5, 1.5, 1, 1.5)), "^", "xxxx"),
    Look("#777777", (0, (1, 1.5)), "D", "...."),
    Look("#009E73", (0, (2.5, 1.5)), "v", "\\\\\\\\"),
    Look("#CC79A7", (0, (5, 1.5, 1, 1.5, 1, 1.5)), "P", "----"),
    Look("#000000", (0, (9, 2)), "X", "++++"),
)


@contextmanager
def paper_style() -> Iterator[None]:
    """Draw and save figures inside this block; the caller's matplotlib settings are left alone."""
    with matplotlib.rc_context(
        {
            "font.size": 9,
            "axes.titlesize": 10,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.axisbelow": True,
            "grid.color": "#E3E3E3",
            "grid.linewidth": 0.6,
            "hatch.linewidth": 0.6,
            "legend.frameon": False,
            "legend.handlelength": 3.2,
            "lines.linewidth": 1.5,
            "savefig.dpi": 200,
            "svg.fonttype": "none",
            "svg.hashsalt": "govgym",
            "text.parse_math": False,
        }
    ):
        yield


def draw_curve(axes: Axes, curve: Curve, look: Look, label: str, **line: Any) -> None:
    axes.fill_between(curve.steps, curve.low, curve.high, color=look.color, alpha=0.15, lw=0)
    style: Any = {"color": look.color, "linestyle": look.linestyle, "markersize": 4.5}
    axes.plot(curve.steps, curve.mean, label=label, **style, **line)
    axes.grid(True, axis="y")


def draw_bars(
    axes: Axes, bars: Sequence[tuple[float, float, float]], looks: Sequence[Look]
) -> None:
    """Each bar is a value and the ends of its interval. It is labelled, so it needs no scale."""
    _, lows, highs = zip(*bars, strict=True)
    rows, left = range(len(bars)), min(0, *lows)
    width = max(0, *highs) - left or 1
    for row, (value, _, high), look in zip(rows, bars, looks, strict=True):
        axes.barh(row, value, 0.72, color=look.color, hatch=look.hatch, alpha=0.8, lw=0)
        label = number(value).replace("-", "−")
        place: Any = {"xytext": (4, 0), "textcoords": "offset points", "va": "center"}
        axes.annotate(label, (max(high, 0), row), fontsize=7.5, **place)
    axes.hlines(rows, lows, highs, color="black", linewidth=0.9)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xticks=[], yticks=[], ylim=(len(bars) - 0.4, -0.6))
    axes.set_xlim(left - 0.03 * width, left + 1.35 * width)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def save_figure(
    figure: Figure, stem: Path, staging: Staging, formats: Sequence[str] = FORMATS
) -> Path:
    """The same figure always gives the same bytes. Returns where the PNG file is for now."""
    paths = {suffix: staging.path(stem.with_suffix(f".{suffix}")) for suffix in formats}
    for suffix, path in paths.items():
        # Pillow's default compression takes twice as long.
        options: Any = {"pil_kwargs": {"compress_level": 2}} if suffix == "png" else {}
        figure.savefig(path, metadata={"Date": None}, **options)
    return paths["png"]
