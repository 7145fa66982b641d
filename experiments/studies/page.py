"""Makes the manual's results page, and its images, from finished studies."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from govgym.experiments.output.staging import Staging
from govgym.experiments.output.style import paper_style, save_figure
from govgym.experiments.studies import safe_training
from govgym.experiments.studies.animation import animate
from govgym.experiments.studies.catalogue import STUDIES
from govgym.experiments.studies.conduct import RESULTS, SEEDS
from govgym.experiments.studies.results import Results

_OPENING = """\
# Results

`govgym study page results docs` writes this page and its figures from the
[studies](studies.md). The statements are worked out from the tables.

A value is the interquartile mean over seeds, with a 95% percentile bootstrap interval where that
has any width. Two methods *tie* when their intervals overlap. An interquartile mean drops the worst
seeds, so "no violation" and "safe" are said only when they hold on every seed."""


def write_page(results: Path, docs: Path) -> Path:
    """Writes `results.md` and `images/` in `docs`, with a section for each finished study."""
    finished, images = read_studies(results), docs / "images"
    with Staging() as staging, paper_style():
        for name, one in finished.items():
            save_figure(STUDIES[name].draw(one), staging.path(images / f"{name}.png"))
        if training := finished.get("safe-training"):
            save_figure(safe_training.headline(training), staging.path(images / "headline.png"))
        animate(staging.path(images / "governed.gif"))
        staging.path(docs / "results.md").write_text(text(finished), encoding="utf-8")
    return docs / "results.md"


def read_studies(folder: Path) -> dict[str, Results]:
    """Refuses a study that is too small to publish."""
    paths = [path for name in STUDIES if (path := folder / name / RESULTS).exists()]
    if not paths:
        raise ValueError(f"{folder} holds no finished study; run one with --out {folder}.")
    finished = {path.parent.name: Results.read(path) for path in paths}
    for name, one in finished.items():
        if one.study != name or one.quick or one.seeds < SEEDS:
            raise ValueError(
                f"The page needs {name} in full, with at least {SEEDS} seeds, and "
                f"{folder / name} holds {'quick ' * one.quick}{one.study} with {one.seeds}."
            )
    return finished


def text(finished: Mapping[str, Results]) -> str:
    return "\n\n".join([_OPENING, *map(_section, finished.values())]) + "\n"


def _section(results: Results) -> str:
    name, study, cases = results.study, STUDIES[results.study], tuple(results.by_case())
    only = f" --cases {','.join(cases)}" * (cases != study.cases)
    command = f"govgym study {name} --seeds {results.seeds}{only}"
    findings = [
        textwrap.fill(one, 100, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
        for one in study.findings(results)
    ]
    header = ["case", "variant", *study.metrics.values()]
    rule = ["---", "---", *["--:"] * len(study.metrics)]
    return "\n\n".join(
        [
            f"## {name}",
            f"```sh\n{command}    # {results.cpu_seconds / 60:.1f} CPU-minutes\n```",
            study.method,
            "\n".join(findings),
            f"![The table below, as a figure](images/{name}.png)",
            "\n".join(map(_line, [header, rule, *results.cells(study.metrics)])),
        ]
    )


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
