"""The `govgym` command."""

import importlib
import pkgutil

import click

from govgym.experiments import commands


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="govgym")
def main() -> None:
    """Run, train and oversee agents that answer to a Parliament."""


for _module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
    for _command in getattr(importlib.import_module(_module.name), "COMMANDS", ()):
        main.add_command(_command)
