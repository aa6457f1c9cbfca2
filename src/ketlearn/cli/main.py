"""The entry point: the command tree, and how a run ends."""

import io
import sys

import typer

from ketlearn.cli import loader, recommend, state
from ketlearn.cli.show import show
from ketlearn.core.errors import InputError

app = typer.Typer(
    help="Learn quantum states from data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(state.app, name="state")
app.add_typer(loader.app, name="loader")
app.add_typer(recommend.app, name="recommend")
app.command()(show)


def main() -> None:
    """Run the command. Bad input ends it with one message and status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # not every terminal has √
    try:
        app(prog_name="ketlearn")
    except (InputError, ModuleNotFoundError) as error:  # a missing extra says how to install it
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
