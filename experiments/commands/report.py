"""`govgym report`."""

from pathlib import Path

import click

from govgym.experiments.commands.options import clear_errors


@click.command()
@click.argument(
    "run", metavar="RUN.json", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="Where figures/ goes. By default beside RUN.json.",
)
@click.option("-v", "--verbose", is_flag=True, help="Show every run, however many seeds.")
def report(run: Path, out: Path | None, verbose: bool) -> None:
    """Show a finished benchmark run again, and redraw its figures."""
    from govgym.experiments.benchmark import analysis, console, figures
    from govgym.experiments.benchmark.results import Results
    from govgym.experiments.output.staging import Staging

    folder = (out or run.parent) / "figures"
    with clear_errors(), Staging() as staging:
        results = analysis.reanalysed(Results.read(run))
        figures.draw(results, folder, staging)
    click.echo(console.report(results, verbose))
    click.echo(f"\nFigures: {folder}")


COMMANDS = [report]
