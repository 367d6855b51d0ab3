"""Finds the suites in a package, runs them and prints their figures."""

import importlib
import pkgutil
import sys

import click

from models.footage import DATA
from tests.accuracy.figure import Figure


def suites_in(package: str) -> list[str]:
    folders = importlib.import_module(f"{package}.suites").__path__
    return [module.name for module in pkgutil.iter_modules(folders)]


def measure(package: str, suite: str, quick: bool) -> list[Figure]:
    return list(importlib.import_module(f"{package}.suites.{suite}").measure(quick))


def command_for(package: str) -> click.Command:
    known = suites_in(package)

    @click.command(help=f"Prints the figures of some suites, or of all: {', '.join(known)}.")
    @click.argument("suites", metavar="[SUITE]...", type=click.Choice(known), nargs=-1)
    @click.option("--quick", is_flag=True, help="Use a small part of the footage.")
    def command(suites: tuple[str, ...], quick: bool) -> None:
        if not DATA.is_dir():
            raise click.ClickException(f"there is no footage in {DATA}; set APPLIANCE_DATA")
        all_hold = True
        for suite in suites or known:
            click.secho(suite, bold=True)
            for figure in measure(package, suite, quick):
                click.echo(f"  {figure}")
                all_hold &= figure.holds
        sys.exit(not all_hold)

    return command
