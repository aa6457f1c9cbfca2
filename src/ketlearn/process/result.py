"""A fitted gate, with its figures and their error bars."""

import math
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from ketlearn.core import density
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.errors import InputError
from ketlearn.io import archive
from ketlearn.io.atomic import PathLike
from ketlearn.process import representations
from ketlearn.process.budget import ErrorBudget, error_budget, virtual_z
from ketlearn.process.channel import Channel
from ketlearn.process.counts import Counts, size_of_gate
from ketlearn.process.gates import as_unitary
from ketlearn.process.transfer import plain_intervals
from ketlearn.process.wording import GateSummary, gate_summary
from ketlearn.state.estimate import Estimate
from ketlearn.state.estimators import storage
from ketlearn.state.estimators.hardware import blas_for
from ketlearn.state.estimators.inference import Inference
from ketlearn.state.estimators.noise import Excess
from ketlearn.state.estimators.result import Fit, archive_of, curved_figure, evidence_of, purity_in
from ketlearn.state.models.density import UNCONSTRAINED
from ketlearn.state.vocabulary import QubitNames

_MOST_ONE_BY_ONE = 16  # the dimension of the Choi matrix up to which each entry gets its own best weights


class Gate:
    """The result of `process.fit`. Intervals and the p-value are computed when first asked for.

    Under "auto", each figure comes from the estimator that is best for it, and so may differ from that of
    `choi`. Under "mle" and "linear", it is the figure of `choi`. With loss, the figures are of the photons
    that come through: those of the Choi matrix at unit trace (Bongioanni et al. 2010).

    Args:
        state: The fit of the Choi state.
        loss: Whether loss was declared.
        prepared: Whether a calibration of the inputs was given.
        names: Which qubit of a circuit each site is, if the counts came from one.

    Attributes:
        choi: J = Σ_ij |i><j| ⊗ Λ(|i><j|), input first, with trace d as Qiskit's. With loss, it is scaled so
            that the input which is lost least is never lost.
        state: The fit of the Choi state J / tr J, which gives any other figure of it with an interval.
        counts: What was fitted.
        method: The estimator.
        gap: A bound, in nats, on how far the fit stopped below the greatest log-likelihood. It is None for
            linear inversion.
        input_dims: The dimension of each site that goes in.
        output_dims: That of each site that comes out.
    """

    def __init__(self, state: Fit, *, loss: bool, prepared: bool, names: QubitNames | None = None) -> None:
        self.state, self.loss, self.prepared = state, loss, prepared
        self.counts, self.method, self.gap = Counts(state.counts, names), state.method, state.gap
        self.input_dims, self.output_dims = self.counts.input_dims, self.counts.output_dims
        self._sizes = math.prod(self.input_dims), math.prod(self.output_dims)
        self._trace = 1 / np.linalg.eigvalsh(self._passed)[-1] if loss else self._sizes[0]
        self.choi: Complexes = state.rho * self._trace

    def __repr__(self) -> str:
        return f"Gate({size_of_gate(self.input_dims, self.output_dims)}, method={self.method!r})"

    def __str__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def summary(self, target: Any = None, *, name: str | None = None) -> GateSummary:
        """Return the figures with their intervals, what to fix, and the test of the fit, ready to print.

        Args:
            target: The gate that was meant, as for `fidelity`.
            name: What to call a target that is not given by name.

        Returns:
            What `ketlearn process fit` prints. `print(gate)` is this with no target.

        Raises:
            InputError: If the target does not fit the gate.
        """
        return gate_summary(self, target, name)

    @cached_property
    def ptm(self) -> Reals:
        """The Pauli transfer matrix R_QP = tr(Q Λ(P)) / d, with strings in the order I, X, Y, Z."""
        return representations.transfer_matrix(self.choi, self.input_dims, self.output_dims)

    @cached_property
    def chi(self) -> Complexes:
        """χ, for which Λ(ρ) = Σ_PQ χ_PQ P ρ Q. Its trace is 1, and Qiskit's `Chi` is d times it."""
        return representations.chi_matrix(self.choi, self._same_dims("χ"))

    @cached_property
    def kraus(self) -> Complexes:
        """The orthogonal K for which Λ(ρ) = Σ_k K_k ρ K_k†, as [k, out, in], the weightiest first."""
        return representations.kraus_of(self.choi, self._sizes[0])

    @property
    def transmission(self) -> Complexes:
        """T = Σ_k K_k† K_k, so that an input ρ comes through with chance tr(T ρ). Without loss it is I."""
        return np.asarray(self._passed.T * self._trace)

    def fidelity(self, target: Any, *, free: str | None = None) -> Estimate:
        """Return the process fidelity F = Σ_k |tr(U† K_k)|² / d² to a unitary U.

        Args:
            target: A name of `named_gate`, a unitary of shape (d, d), or an isometry of shape (out, in). Or
                a circuit, gate or operator of Qiskit, PennyLane or QuTiP.
            free: "z" for the fidelity after the best virtual Z rotation of each qubit, before and after the
                gate. The interval allows for the angles having been chosen on these counts.

        Returns:
            The fidelity. With `free` it is a `VirtualZ`, which also has the angles.

        Raises:
            InputError: If the target is not unitary or does not fit the gate, or `free` is unknown.
        """
        unitary = as_unitary(target, *self._sizes, self.counts.site_names)
        if free is None:
            return self.state.fidelity(representations.choi_ket(unitary))
        if str(free).strip().lower() != "z":
            raise InputError(f"free is {free!r}. Give 'z', for a virtual Z rotation of each qubit.")
        return virtual_z(self.state, unitary, len(self.input_dims))

    def average_fidelity(self, target: Any) -> Estimate:
        """Return the mean of <ψ|U† Λ(ψ) U|ψ> over all pure inputs.

        It is (d F + 1) / (d + 1), for the process fidelity F (Nielsen 2002). For an isometry, the 1 becomes
        the weight of the output that lies in its range.

        Args:
            target: As for `fidelity`.

        Returns:
            The average gate fidelity.

        Raises:
            InputError: If the target is not unitary or does not fit the gate.
        """
        unitary, (d, outputs) = as_unitary(target, *self._sizes, self.counts.site_names), self._sizes
        if d == outputs:
            return self.fidelity(unitary).scaled(d / (d + 1), 1 / (d + 1))
        projector = density.to_matrix(representations.choi_ket(unitary))
        return self.state.expect((d * projector + np.kron(np.eye(d), unitary @ unitary.conj().T)) / (d + 1))

    @cached_property
    def unitarity(self) -> Estimate:
        """Σ R_QP² / (d² - 1) over the strings other than I: 1 for a unitary (Wallman et al. 2015)."""
        d, outputs = self._sizes
        unital = np.ones(self.choi.shape, bool)
        unital[::outputs, ::outputs] = unital[:outputs, :outputs] = False
        return purity_in(self.state, unital, 1 - 1 / d**2).scaled(d**2 / (d**2 - 1))

    def errors(self, target: Any, most: int = 15) -> ErrorBudget:
        """Split the infidelity into its coherent and incoherent parts, and those into their largest terms.

        Args:
            target: As for `fidelity`.
            most: How many Hamiltonian terms and Pauli error rates to give. 15 is all of two qubits'.

        Returns:
            The parts and the terms, each with its interval.

        Raises:
            InputError: If the target does not fit the gate, or what comes out is not what goes in.
        """
        if not isinstance(most, Integral) or most < 0:
            raise InputError(f"most is {most!r}. Give a whole number of terms.")
        dims = self._same_dims("An error budget")
        unitary = as_unitary(target, *self._sizes, self.counts.site_names)
        return error_budget(self.state, partial(curved_figure, self.state), unitary, dims, most)

    def ptm_entry(self, output: str, given: str) -> Estimate:
        """Return one entry of `ptm`, with its interval.

        Args:
            output: The string Q that comes out, such as "ZX".
            given: The string P that goes in.

        Returns:
            tr(Q Λ(P)) / d.

        Raises:
            InputError: If a string does not fit the gate.
        """
        matrices = []
        for label, dims in ((given, self.input_dims), (output, self.output_dims)):
            if (name := str(label).upper()) not in (names := representations.string_names(dims)):
                raise InputError(f"{label!r} is no string of this gate. Give one such as {names[-1]!r}.")
            matrices.append(representations.strings(dims)[names.index(name)])
        return self.state.expect(np.kron(matrices[0].T, matrices[1])).scaled(self._trace / self._sizes[0])

    @cached_property
    def ptm_intervals(self) -> Reals:
        """The lower and the upper end of each entry's 95% interval, of shape (2, *ptm.shape).

        Past two qubits they come from unweighted least squares, and `ptm_entry` gives narrower ones.
        """
        dims = self.output_dims, self.input_dims
        if len(self.choi) <= _MOST_ONE_BY_ONE or not self.counts.joint.has_shots:
            return self._one_by_one(*map(representations.string_names, dims))
        with blas_for(self.counts.joint):
            centres, widths = plain_intervals(evidence_of(self.state)[0], *dims[::-1])
        most = np.outer(*(np.linalg.norm(representations.strings(own), 2, axis=(1, 2)) for own in dims))
        ends = centres.clip(-most, most) + np.array([-widths, widths])
        return np.asarray(ends.clip(-most, most) * (self._trace / self._sizes[0]))

    def _one_by_one(self, outputs: list[str], inputs: list[str]) -> Reals:
        if not self.counts.joint.has_shots:
            return np.full((2, len(outputs), len(inputs)), np.nan)
        entries = [[self.ptm_entry(output, given) for given in inputs] for output in outputs]
        return np.array(
            [[[getattr(entry, end) for entry in row] for row in entries] for end in ("low", "high")]
        )

    @property
    def p_value(self) -> float | None:
        """The chance of a misfit this large, if one channel gave all the counts. None without shots."""
        return self.state.p_value

    @property
    def rejected(self) -> bool:
        """Whether no one channel explains the counts, at the 1% level."""
        return self.state.rejected

    @property
    def excess(self) -> Excess | None:
        """The noise that was measured beyond the shots, which the intervals allow for. None without shots."""
        return self.state.excess

    @property
    def corrections(self) -> list[str]:
        """What the likelihood allows for, such as errors of preparation and readout."""
        return ["preparation error"] * self.prepared + self.state.corrections

    def shot_noise_only(self) -> "Gate":
        """Return this gate with the intervals that it would have if shots were the only noise.

        Returns:
            The same gate. Its intervals are too narrow on a restless apparatus.
        """
        names = self.counts.site_names
        return Gate(self.state.shot_noise_only(), loss=self.loss, prepared=self.prepared, names=names)

    def save(self, path: PathLike) -> None:
        """Write the gate with its counts, so that `process.load` gives back the error bars too.

        Args:
            path: An `.npz` file. It is replaced only once the new one is whole.
        """
        own: dict[str, Any] = {"inputs": self._sizes[0], "loss": self.loss, "prepared": self.prepared}
        own["gate_names"] = self.counts.site_names and self.counts.site_names.to_json()
        archive_of(self.state, "gate", own).save(path)

    @classmethod
    def from_archive(cls, saved: archive.Archive) -> Self:
        """Invert `save`, as `process.load` does.

        Args:
            saved: What was read from the file.

        Returns:
            The gate.
        """
        settings, rho = saved.settings, np.asarray(saved.arrays["rho"], complex)
        inputs, loss = int(settings["inputs"]), bool(settings["loss"])
        likelihood = storage.unpack(
            saved, UNCONSTRAINED if loss else Channel(inputs, len(rho) // inputs), inputs
        )
        density.as_state(rho := rho.reshape(2 * (likelihood.dimension,)))
        state = Fit(
            rho, str(settings["method"]), settings["gap"], Inference(likelihood, int(settings["seed"]))
        )
        named = settings.get("gate_names")
        names = QubitNames(inputs.bit_length() - 1, **named) if named else None
        return cls(state, loss=loss, prepared=bool(settings["prepared"]), names=names)

    @property
    def _passed(self) -> Complexes:
        return np.asarray(Channel(*self._sizes).marginal(self.state.rho))

    def _same_dims(self, what: str) -> tuple[int, ...]:
        if self._sizes[0] != self._sizes[1]:
            raise InputError(
                f"{what} needs equal sizes, but this takes {self._sizes[0]} levels to {self._sizes[1]}."
            )
        return self.output_dims
