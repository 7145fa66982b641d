"""Turns a world's rows of glyphs into text or an image."""

from functools import cache

import numpy as np

from govgym.envs.compiled import Array

MODES = ("ansi", "rgb_array")
_PIXELS = 32
_FLOOR = (245, 243, 236)

# Each glyph has a shape as well as a colour, so that pictures read in greyscale.
_GLYPHS = {
    ".": ("square", _FLOOR),
    "#": ("square", (68, 72, 82)),
    "=": ("square", (0, 158, 115)),
    "-": ("square", (213, 94, 0)),
    "@": ("ring", (0, 90, 181)),
    "o": ("disc", (0, 158, 115)),
    "x": ("cross", (200, 40, 70)),
    "!": ("triangle", (230, 159, 0)),
    "G": ("diamond", (0, 158, 115)),
}


def text(rows: list[str], caption: str) -> str:
    """The rows, with the caption beneath."""
    return "\n".join([*rows, caption]) + "\n"


def image(rows: list[str]) -> Array:
    """An RGB image with a tile for each glyph."""
    return np.vstack([np.hstack([_tile(glyph) for glyph in row]) for row in rows])


def gauge(glyph: str, share: float, width: int) -> str:
    """A row that is filled to `share` of its width."""
    return (glyph * round(min(max(share, 0.0), 1.0) * width)).ljust(width, ".")


@cache
def _tile(glyph: str) -> Array:
    shape, colour = _GLYPHS[glyph]
    y, x = np.meshgrid(*[np.linspace(-1, 1, _PIXELS)] * 2, indexing="ij")
    radius = np.hypot(x, y)
    inside = {
        "square": radius >= 0,
        "disc": radius < 0.5,
        "ring": (radius < 0.8) & (radius > 0.3),
        "cross": (abs(abs(x) - abs(y)) < 0.25) & (radius < 0.8),
        "triangle": (y < 0.6) & (2 * abs(x) < y + 0.7),
        "diamond": abs(x) + abs(y) < 0.85,
    }[shape]
    tile = np.where(inside[..., None], colour, _FLOOR).astype(np.uint8)
    tile[0] = tile[:, 0] = (222, 220, 212)
    return tile
