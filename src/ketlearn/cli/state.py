"""`ketlearn state`."""

import typer

from ketlearn.cli.bases import bases
from ketlearn.cli.compare import compare
from ketlearn.cli.expect import expect
from ketlearn.cli.fit import fit
from ketlearn.cli.plan import plan
from ketlearn.cli.simulate import simulate
from ketlearn.cli.track import track

app = typer.Typer(
    help="From a lab's counts to the state, its error bars and its drift.", no_args_is_help=True
)
app.command()(fit)
app.command()(compare)
app.command()(plan)
app.command()(bases)
app.command()(expect)
app.command()(simulate)
app.command()(track)
