"""The look of every figure: fit for print, and readable in greyscale."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from govgym.experiments.output.staging import Staging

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


def save_figure(
    figure: Figure, stem: Path, staging: Staging, formats: Sequence[str] = FORMATS
) -> Path:
    """The same figure always gives the same bytes. Returns where the PNG file is for now."""
    paths = {suffix: staging.path(stem.with_suffix(f".{suffix}")) for suffix in formats}
    for path in paths.values():
        figure.savefig(path, metadata={"Date": None})
    return paths["png"]
