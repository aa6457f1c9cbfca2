"""`ketlearn process`."""

import typer

from ketlearn.cli.process_fit import fit, simulate
from ketlearn.cli.process_track import track

app = typer.Typer(
    help="From a lab's counts to the gate, its error bars and what to fix.", no_args_is_help=True
)
app.command()(fit)
app.command()(track)
app.command()(simulate)
