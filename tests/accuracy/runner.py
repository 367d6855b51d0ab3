"""The command line of the accuracy suites and the benchmarks.

A suite is a module in a package's `suites` folder, with `measure(quick) -> list[Figure]`.
One that has validation footage takes a `split` too.
"""

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable
from functools import partial

import click

from models.footage import DATA
from tests.accuracy.figure import Figure


def suites_in(package: str) -> list[str]:
    folders = importlib.import_module(f"{package}.suites").__path__
    return [module.name for module in pkgutil.iter_modules(folders)]


def run_suite(package: str, suite: str, quick: bool) -> list[Figure]:
    return list(importlib.import_module(f"{package}.suites.{suite}").measure(quick))


def validate(package: str, suite: str, quick: bool) -> list[Figure]:
    """The figures on validation footage, which have no floors."""
    measure = importlib.import_module(f"{package}.suites.{suite}").measure
    if "split" not in inspect.signature(measure).parameters:
        raise click.ClickException(f"{suite} has no validation footage")
    return list(measure(quick, split="validation"))


def command_for(
    package: str, measure: Callable[[str, bool], list[Figure]] | None = None
) -> click.Command:
    """It exits 1 if a figure is out of bounds. A missed target is only printed."""
    known = suites_in(package)
    run = measure or partial(run_suite, package)

    @click.command(help=f"Prints the figures of some suites, or of all: {', '.join(known)}.")
    @click.argument("suites", metavar="[SUITE]...", type=click.Choice(known), nargs=-1)
    @click.option("--quick", is_flag=True, help="Use a small part of the footage.")
    @click.option(
        "--validation",
        is_flag=True,
        hidden=measure is None,
        help="Use validation footage, for tuning. Name the suites.",
    )
    def command(suites: tuple[str, ...], quick: bool, validation: bool) -> None:
        if not DATA.is_dir():
            raise click.ClickException(f"there is no footage in {DATA}; set APPLIANCE_DATA")
        all_hold = True
        for suite in suites or known:
            click.secho(suite, bold=True)
            for figure in validate(package, suite, quick) if validation else run(suite, quick):
                click.echo(f"  {figure}")
                all_hold &= figure.holds
        sys.exit(not all_hold)

    return command
