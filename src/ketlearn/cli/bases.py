"""`ketlearn state bases`."""

from typing import Annotated

import typer

from ketlearn.cli import options


def bases(
    qubits: Annotated[int, typer.Option(min=1, max=10**5, help="How many.")],
    target: Annotated[
        str | None,
        typer.Option(help="A stabiliser state: ghz, cluster, or a .qasm or .stim file of Clifford gates."),
    ] = None,
    number: Annotated[int, typer.Option(min=1, help="How many bases.")] = 100,
    seed: options.Seed = 0,
) -> None:
    """List bases to measure in: random ones or, with --target, those of direct fidelity estimation.

    Take the same shots in each, repeats included. `ketlearn state expect` reads the results.
    """
    from ketlearn.cli.inputs import any_target
    from ketlearn.interop.runs import choose_bases
    from ketlearn.state import fidelity_bases

    if target is None:
        print(*choose_bases(number, qubits, seed), sep="\n")
    else:
        print(*fidelity_bases(any_target(target, qubits), qubits, number, seed=seed), sep="\n")
