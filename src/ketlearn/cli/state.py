"""`ketlearn state`."""

import typer

from ketlearn.cli.track import track

app = typer.Typer(
    help="From a lab's counts to the state, its error bars and its drift.", no_args_is_help=True
)
app.command()(track)
