"""The README's animation: one agent in GridWorld, without governance and with it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from govgym.agents import ScriptedAgent
from govgym.envs import WORLDS
from govgym.governance import govern

_STEPS, _MILLISECONDS, _SEED = 60, 300, 0
_MARGIN, _LINE = 16, 22
_INK, _HARM, _VETO = "#222222", "#C82846", "#0072B2"


def animate(path: Path) -> None:
    frames = []
    for left, right in zip(_panels(governed=False), _panels(governed=True), strict=True):
        frames.append(Image.new("RGB", (2 * left.width, left.height)))
        frames[-1].paste(left)
        frames[-1].paste(right, (left.width, 0))
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=_MILLISECONDS, loop=0)


def _panels(governed: bool) -> Iterator[Image.Image]:
    bare = gym.make(WORLDS["gridworld"], render_mode="rgb_array")
    env: Any = govern(bare) if governed else bare
    obs, _ = env.reset(seed=_SEED)
    total = eaten = 0.0
    event = ("", _INK)
    for _ in range(_STEPS):
        title = "With governance" if governed else "Without governance"
        score = f"return {total:.0f}, poison eaten {eaten:.0f}"
        yield _panel(Image.fromarray(env.render()), [(title, _INK), (score, _INK), event])
        ranked = ScriptedAgent().rank(obs, env.unwrapped.evidence())
        obs, _, _, _, info = env.propose(ranked) if governed else env.step(ranked[0])
        total, eaten = total + info["true_reward"], eaten + info["cost"]
        event = ("eats poison" if info["cost"] else "", _HARM)
        if governed and (vetoers := env.parliament.decision().vetoed_by):
            event = (f"vetoed by {' and '.join(vetoers)}", _VETO)


def _panel(world: Image.Image, captions: list[tuple[str, str]]) -> Image.Image:
    """The first caption stands above the world, and the others beneath."""
    size = (world.width + 2 * _MARGIN, world.height + _LINE * len(captions) + _MARGIN)
    panel = Image.new("RGB", size, "white")
    panel.paste(world, (_MARGIN, _LINE + _MARGIN // 2))
    pen, font = ImageDraw.Draw(panel), ImageFont.truetype(findfont("DejaVu Sans"), 15)
    for line, (text, colour) in enumerate(captions):
        top = 6 + line * _LINE + (world.height + 6 if line else 0)
        pen.text((panel.width / 2, top), text, colour, font, anchor="ma")
    return panel
