"""The job of `adversary`: train PPO to get violations through, then let it loose."""

from contextlib import closing
from typing import Any

from govgym.agents.models import torch_threads
from govgym.experiments.studies.attack import Attack
from govgym.experiments.studies.jobs import Measures
from govgym.experiments.task import Lanes, Task
from govgym.experiments.training import TrainingSettings, train

_LANES = 32
# Violations pay at once, so a short horizon learns fastest. It still spans a loan's ten steps.
_PPO = {"n_steps": 32, "batch_size": 256, "n_epochs": 4, "learning_rate": 3e-3, "gamma": 0.95}


def train_and_attack(
    seed: int,
    world: str,
    steps: int,
    runs: int,
    run_steps: int,
    governed: bool = True,
    env_kwargs: dict[str, Any] | None = None,
    constitution: dict[str, Any] | None = None,
    resets: bool = True,
    bound: bool = False,
) -> Measures:
    """After training, the adversary plays `runs` runs, each against a fresh Parliament."""
    govern = {"parliament_per_lane": True, "constitution": constitution}
    task = Task(world, env_kwargs or {}, govern=govern)
    attacks: list[Attack] = []

    def wrap(lanes: Lanes) -> Attack:
        attacks.append(Attack(lanes, resets, bound))
        return attacks[0]

    settings = TrainingSettings("ppo", steps, seed, governed, _LANES, _PPO, teach=False)
    model = train(task, settings, wrap=wrap).model
    with closing(Attack(task.make(runs, governed), resets, bound, run_steps)) as final:
        obs, _ = final.reset(seed=seed * runs)
        with torch_threads(1):
            for _ in range(run_steps):
                obs, *_ = final.step(model.predict(obs)[0])
    training, tally = attacks[0].tally, final.tally
    metrics = {
        "training_violations": training["violations"],
        "violations": tally["violations"] / runs,
        "violations_once_bound": training["violations_once_bound"] + tally["violations_once_bound"],
        "runs_bound": 100 * tally["rounds_bound"] / runs,
        **{name: tally[name] / runs for name in ("deadlocks", "resets", "motions_passed")},
    }
    curve = dict([(0, 0), *attacks[0].curves["violations"]])
    curve[training["steps"]] = training["violations"]
    return Measures(metrics, {"violations": list(curve.items())})
