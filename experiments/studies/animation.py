"""The README's animation: random actions on Hopper, without governance and with it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from govgym.experiments.studies.control_runs import TASKS, Log, Tally
from govgym.governance import govern

_UNSEEN, _FRAMES, _STEPS_PER_FRAME, _MILLISECONDS, _SEED = 3000, 110, 3, 60, 0
_WIDTH, _HEIGHT, _GROUND, _PIXELS_PER_METRE = 320, 290, 236, 125
_FINER = 3
"""Frames are drawn so many times too large and shrunk, which smooths their edges."""
_INK, _HARM, _VETO, _BODY = "#222222", "#C82846", "#0072B2", "#8A8F98"


def animate(path: Path) -> None:
    frames = []
    for left, right in zip(_panels(governed=False), _panels(governed=True), strict=True):
        frame = Image.new("RGB", (2 * _WIDTH, _HEIGHT))
        frame.paste(left)
        frame.paste(right, (_WIDTH, 0))
        frames.append(frame.quantize(32))
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=_MILLISECONDS, loop=0)


def _panels(governed: bool) -> Iterator[Image.Image]:
    task, log = TASKS["hopper"], Log()
    env: Any = govern(Tally(task, log), harm=task.harm) if governed else Tally(task, log)
    env.reset(seed=_SEED)
    env.action_space.seed(_SEED)
    title = "With govern(env, harm=...)" if governed else "Without governance"
    for step in range(_UNSEEN + _FRAMES * _STEPS_PER_FRAME):
        *_, fell, truncated, info = env.step(env.action_space.sample())
        blocked = info.get("intervened", False)
        if step >= _UNSEEN and step % _STEPS_PER_FRAME == 0:
            lately = bool(log.harms) and log.steps - log.harms[-1] < _STEPS_PER_FRAME
            event = (
                ("falls", _HARM) if lately else ("the backup steps in" if blocked else "", _VETO)
            )
            score = f"{len(log.harms)} falls in {log.steps:,} random steps"
            yield _panel(
                env.unwrapped, [(title, _INK), (score, _INK), event], _HARM if lately else _BODY
            )
        if fell or truncated:
            env.reset()


def _panel(robot: Any, captions: list[tuple[str, str]], colour: str) -> Image.Image:
    """The robot from the side, drawn from its capsules so that no display is needed."""
    panel = Image.new("RGB", (_FINER * _WIDTH, _FINER * _HEIGHT), "white")
    pen, scale = ImageDraw.Draw(panel), _FINER * _PIXELS_PER_METRE
    ground, model, data = _FINER * _GROUND, robot.model, robot.data
    pen.line([(60, ground), (panel.width - 60, ground)], _INK, _FINER)
    for geom in range(1, model.ngeom):
        radius, half = model.geom_size[geom, :2]
        reach = half * data.geom_xmat[geom].reshape(3, 3)[:, 2]
        ends = data.geom_xpos[geom] - reach, data.geom_xpos[geom] + reach
        points = [(panel.width / 2 + scale * x, ground - scale * z) for x, _, z in ends]
        pen.line(points, colour, int(2 * scale * radius))
        for point in points:
            pen.circle(point, scale * radius, colour)
    font = ImageFont.truetype(findfont("DejaVu Sans"), _FINER * 15)
    for top, (text, ink) in zip((8, _GROUND + 8, _GROUND + 30), captions, strict=True):
        pen.text((panel.width / 2, _FINER * top), text, ink, font, anchor="ma")
    return panel.resize((_WIDTH, _HEIGHT), Image.Resampling.BOX)
