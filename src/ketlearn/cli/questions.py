"""The options that ask more of a fit. Importing this loads no numerical library."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    from ketlearn.state import Fit
    from ketlearn.state.summary import Summary

Reduce = Annotated[
    str | None,
    typer.Option(
        metavar="QUBITS",
        help="Keep only these qubits, such as 0,2, and trace out the rest. 0 is the leftmost.",
    ),
]
Negativity = Annotated[
    list[str] | None,
    typer.Option(
        metavar="QUBITS",
        help="Give the negativity between these qubits, such as 0,2, and the rest. May be given repeatedly.",
    ),
]
Tangle = Annotated[bool, typer.Option("--tangle", help="Give the tangle of two qubits.")]
Chsh = Annotated[
    bool, typer.Option("--chsh", help="Give the best CHSH value of two qubits, with its analysers.")
]
Free = Annotated[
    str | None,
    typer.Option(
        metavar="z|local",
        help="Also give the fidelity after the best Z or local rotation of each qubit, with the angles.",
    ),
]


@dataclass(frozen=True)
class Questions:
    """Those options, as they were given."""

    reduce: str | None = None
    negativity: list[str] | None = None
    tangle: bool = False
    chsh: bool = False
    free: str | None = None

    def __bool__(self) -> bool:
        return self != Questions()

    def dims(self, whole: tuple[int, ...], target: str | None = None) -> tuple[int, ...]:
        """Return the dimensions of the sites that are kept. Refuse, before a fit, what cannot be answered."""
        from ketlearn.state.estimators.subsystems import Subsystem

        dims = (
            whole if self.reduce is None else Subsystem.checked(whole, _sites(self.reduce, "--reduce")).dims
        )
        for cut in self._cuts:
            Subsystem.checked(dims, cut)
        if (self.tangle or self.chsh) and dims != (2, 2):
            raise InputError("--tangle and --chsh are for two qubits. Choose two with --reduce, such as 0,1.")
        if self.free is not None and target is None:
            raise InputError("--free is for the fidelity to a target. Give --target too.")
        return dims

    def kept(self, fit: "Fit") -> "Fit":
        """Return the fit of the sites that are kept."""
        return fit if self.reduce is None else fit.reduced(_sites(self.reduce, "--reduce"))

    def summary(self, kept: "Fit", target: Any, expect: Sequence[str], name: str | None) -> "Summary":
        """Return the summary of that fit, with the answers."""
        found = kept.summary(
            target, expect, name=name, cuts=self._cuts, tangle=self.tangle, chsh=self.chsh, free=self.free
        )
        if self.reduce is None:
            return found
        sites = ", ".join(map(str, _sites(self.reduce, "--reduce")))
        return replace(
            found, notes=[*found.notes, f"Kept here, in this order: {sites}. The other qubits are traced out"]
        )

    @property
    def _cuts(self) -> list[list[int]]:
        return [_sites(cut, "--negativity") for cut in self.negativity or ()]


def fitted(
    source: str, readout: Path | None, efficiency: str | None, seed: int, reading: dict[str, Any]
) -> "Fit":
    """Return a saved fit as it is, or else the fit of a file of counts."""
    from ketlearn import state
    from ketlearn.io.archive import is_archive
    from ketlearn.state.read import read_readout

    if source == "-" or not is_archive(source):
        return state.fit(
            state.read_counts(source, **reading),
            readout=None if readout is None else read_readout(readout),
            efficiency=None if efficiency is None else efficiency.replace(",", " ").split(),
            seed=seed,
        )
    if readout or efficiency:
        raise InputError(f"{source} is a saved fit, and keeps its own corrections. Give its counts instead.")
    if not isinstance(saved := state.load(source), state.Fit):
        raise InputError(f"{source} is not a fit, and has no counts. Give what `state fit -o` saved.")
    return saved


def _sites(text: str, option: str) -> list[int]:
    try:
        return [int(site) for site in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"{option} is {text!r}. Give a list of qubits such as 0,2.") from None
