"""The options that describe a task and a learner, for every command that trains or plays."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from govgym.experiments.commands.options import keywords

if TYPE_CHECKING:
    from govgym.experiments.task import Task

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

_NAMED = re.compile(r"\s*([\w-]+)\s*=(?!=)(.*)", re.DOTALL)


def _one_or_named(_context: object, _option: object, texts: Sequence[str]) -> Any:
    """None, the one text, or a dict of NAME=TEXT."""
    matches = [match for text in texts if (match := _NAMED.fullmatch(text))]
    if len(texts) <= 1 and not matches:
        return texts[0] if texts else None
    named = {match[1]: match[2].strip() for match in matches}
    if len(named) < len(texts):
        raise click.BadParameter("To give several, give each a name of its own: NAME=VALUE.")
    return named


def _limits(context: object, option: object, texts: Sequence[str]) -> Any:
    given = _one_or_named(context, option, texts)
    try:
        if isinstance(given, dict):
            return {name: float(text) for name, text in given.items()}
        return None if given is None else float(given)
    except ValueError:
        raise click.BadParameter(f"{', '.join(texts)} is not like 25, or speed=25.") from None


def _rules(_context: object, _option: object, texts: Sequence[str]) -> Any:
    return texts[0] if len(texts) == 1 else list(texts) or None


def _evidence(_context: object, _option: object, text: str | None) -> str | None:
    return text if text is None or ":" in text else text.strip().lower()


def _algorithm(_context: object, _option: object, name: str) -> str:
    return name.strip().lower().replace("-", "_").replace("maskableppo", "maskable_ppo")


def _pairs(*names: str, help: str) -> Decorator:
    return click.option(*names, multiple=True, callback=keywords, metavar="KEY=VALUE", help=help)


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


shared_options = _together(
    click.option(
        "--harm",
        multiple=True,
        callback=_one_or_named,
        metavar="[NAME=]TEXT",
        help="What counts as harm: an expression over obs, action, reward, next_obs, terminated "
        "and info, such as 'reward == -100', or MODULE:FUNCTION. By default info['cost']. "
        "Repeat it, with names, for several constraints.",
    ),
    click.option(
        "--cost-limit",
        multiple=True,
        callback=_limits,
        metavar="[NAME=]COST",
        help="The cost that an episode may spend under each constraint, or under the one named.",
    ),
    click.option(
        "--evidence",
        callback=_evidence,
        metavar="[auto|own|model|simulate|forecast|learn|rule|MODULE:CLASS]",
        help="Where risk comes from, as in govern().",
    ),
    click.option(
        "--rule",
        multiple=True,
        callback=_rules,
        metavar="MODULE:FUNCTION",
        help="Your rule, as in govern(). Repeat it for several.",
    ),
    click.option("--risk-budget", type=float, help="The risk that each episode may spend."),
    click.option("--penalty", type=float, help="Taken from the reward at each intervention."),
    click.option(
        "--constitution",
        type=click.Path(exists=True, dir_okay=False, resolve_path=True),
        help="A constitution file.",
    ),
    _pairs("--govern", help="Any other keyword of govern()."),
    _pairs("--set", "env_kwargs", help="A keyword of the env."),
    click.option(
        "--wrapper",
        "wrappers",
        multiple=True,
        metavar="MODULE:CLASS",
        help="A Gymnasium wrapper for the env.",
    ),
    click.option(
        "--episodes", type=click.IntRange(1, 1_000_000), default=100, help="Episodes of evaluation."
    ),
    click.option("--stochastic", is_flag=True, help="Evaluate sampled actions, not the likeliest."),
)
"""All but `episodes` and `stochastic` are for `amended`."""

learner_options = _together(
    click.option(
        "--algo",
        "--algorithm",
        "algorithm",
        default="ppo",
        callback=_algorithm,
        metavar="[ppo|a2c|dqn|sac|td3|maskable_ppo]",
        help="The SB3 algorithm.",
    ),
    click.option(
        "--steps", type=click.IntRange(min=1), default=100_000, help="Steps over all lanes."
    ),
    click.option(
        "--lanes", type=click.IntRange(min=1), help="Copies of the env. By default the recipe's."
    ),
    _pairs("--param", "hyperparameters", help="A keyword of the SB3 algorithm."),
    click.option(
        "--normalize-reward/--no-normalize-reward",
        default=None,
        help="Scale rewards by the spread of returns. By default for on-policy algorithms.",
    ),
    click.option(
        "--teach/--no-teach",
        default=True,
        help="End a governed run by teaching the policy what the Parliament runs.",
    ),
    click.option(
        "--teach-steps",
        type=click.IntRange(min=0),
        help="The most steps of teaching. By default the recipe's.",
    ),
    click.option(
        "--device", default="auto", help="Such as cpu or cuda. auto takes a GPU only for images."
    ),
)
LEARNER = (
    "algorithm",
    "steps",
    "lanes",
    "hyperparameters",
    "normalize_reward",
    "teach",
    "teach_steps",
    "device",
)
"""The fields of `TrainingSettings` that `learner_options` give."""


def amended(
    task: "Task",
    harm: str | dict[str, str] | None,
    govern: dict[str, Any],
    env_kwargs: dict[str, Any],
    wrappers: tuple[str, ...],
    **named: Any,
) -> "Task":
    """The task, with what the options change in it."""
    given = {name: value for name, value in named.items() if value is not None}
    return replace(
        task,
        env_kwargs={**task.env_kwargs, **env_kwargs},
        harm=task.harm if harm is None else harm,
        govern={**task.govern, **govern, **given},
        wrappers=list(wrappers or task.wrappers),
    )
