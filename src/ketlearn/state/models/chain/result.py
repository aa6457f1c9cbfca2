"""A fitted chain, and its figures."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ketlearn.core import threads
from ketlearn.core.arrays import Complexes, Reals
from ketlearn.core.density import to_matrix
from ketlearn.core.errors import InputError
from ketlearn.core.extras import require
from ketlearn.core.limits import MAX_MIXED_BOND, MAX_QUBITS, check_qubits
from ketlearn.io.archive import Archive
from ketlearn.io.atomic import PathLike
from ketlearn.state.estimate import Estimate
from ketlearn.state.labels import AXES
from ketlearn.state.models.chain import checks, coverage, figures, problems, repeats, replicas, storage
from ketlearn.state.models.chain.experiment import Experiment, pure_target
from ketlearn.state.models.chain.learning import ChainSearch, Learnt, parameters
from ketlearn.state.models.chain.noise import trace_of_noise
from ketlearn.state.models.chain.problems import ModelFree, Withheld
from ketlearn.state.models.chain.summary import ChainSummary
from ketlearn.state.models.chain.tensors import Purification
from ketlearn.state.shadows import Shadow
from ketlearn.state.shadows.choice import tighter
from ketlearn.state.summary.statements import Statement, corrected
from ketlearn.state.summary.summary import target_name
from ketlearn.state.vocabulary import Tensors, as_chain, listed, outcome_bits, pauli_terms
from ketlearn.state.vocabulary.tensors import to_dense

_HIDDEN_NOISE = 0.5  # of a pure fit's own infidelity: noise below this is absorbed, and goes unseen
_UNSEEN, _OVERCOUNT = 2.0, 0.2  # standard errors, and a share of the noise: the most that a fit overcounts
_LOCAL = 1.15  # the widening of a profile's intervals, for which they hold 95% of the time in simulations
_TOO_MIXED = 0.2  # -ln(purity) a qubit, as from 13% of depolarising noise
_SHOTS_A_PARAMETER = 2  # below which the halves are too poor to correct the whole


class Chain:
    """The state of a chain of qubits, as a matrix-product state that is locally purified if it is mixed.

    `state.fit(shadow, method="mps")` makes one. Its figures are corrected for the fit's bias, and have 95%
    intervals, from eight fits to halves of the bases. Those are made for the first figure that is asked for.
    A figure that the data do not support is `Withheld`, and `problems` says why. On few enough qubits, the
    shadow's own estimate, which needs no model, takes its place.

    Args:
        experiment: The shots.
        learnt: Their fit.
        models: The fits to their halves, if they have been made.

    Attributes:
        qubits: The length of the chain.
        bond: The largest bond dimension that the fit chose.
        kraus: The largest Kraus dimension that it chose, which is 1 for a pure state.
        garbage: The share of shots that look like random bits.
        shadow: The shots, for estimates that need no model.
    """

    method = "mps"

    def __init__(
        self, experiment: Experiment, learnt: Learnt, models: Sequence[replicas.Replicas] = ()
    ) -> None:
        self._experiment, self._learnt, self._fitted = experiment, learnt, list(models)
        state, self.shadow = learnt.state, experiment.shadow
        self.qubits, self.bond, self.kraus, self.garbage = state.qubits, state.bond, state.kraus, state.white

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The number, or wire, of each qubit from left to right."""
        return self.shadow.names

    @property
    def tensors(self) -> Tensors:
        """A[left, spin, kraus, right] of each qubit: right-canonical, of trace one, and with any garbage."""
        return [tensor.copy() for tensor in self._learnt.state.whole().tensors]

    @property
    def rho(self) -> Complexes:
        """The density matrix, for a chain within the limit of one."""
        check_qubits(self.qubits)
        return to_matrix(to_dense(self.tensors))

    @cached_property
    def problems(self) -> dict[str, str]:
        """Why figures are withheld, with what to do, under "bases", "shots", "bond" or "misfit"."""
        learnt, found = self._learnt, {}
        if self._gaps:
            found["bases"] = problems.of_gaps(self._gaps, self.names)
        if (needed := _SHOTS_A_PARAMETER * parameters(learnt.state)) > self.shadow.shots:
            found["shots"] = problems.FEW.format(shots=needed)
        if learnt.short:
            return found | {"bond": problems.SHORT.format(bond=self.bond)}
        if failures := self._failures:
            cause = f"{problems.RESTLESS} " * bool(self._excess.restless)
            return found | {"misfit": cause + problems.of_misfits(failures, self.names, self.bond)}
        return found | ({"bond": problems.HIDDEN} if self._excess.hidden else {})

    def fidelity(self, target: Any) -> Estimate:
        """Return F = ⟨ψ|ρ|ψ⟩.

        Args:
            target: A pure state: a name such as "cluster", tensors, a ket, or a shallow circuit.

        Returns:
            The fidelity, with its 95% interval.

        Raises:
            InputError: If the target is mixed, or is not on these qubits.
        """
        goal = self._target(target)
        tensors = as_chain(goal.tensors, self.qubits)
        figure = lambda state: figures.overlap_logs(state.tensors, tensors)[-1]  # noqa: E731
        reason = self._reason or problems.UNLIKE_TARGET * checks.prefers(
            goal, self._learnt.state, self._experiment.blocks
        )
        # Had the truth been the target, the Schmidt values that the fit dropped would have cost this much.
        bonds = zip(goal.schmidt, self._learnt.state.bonds, strict=False)
        dropped = sum(weights[bond:].sum() for weights, bond in bonds if weights[bond:].sum() < self._faint)
        own = self._product(figure, reason, 1, dropped + self._excess.restless)
        return self._or_model_free(own, self.shadow.fidelity, target)

    @cached_property
    def purity(self) -> Estimate:
        """The purity, tr ρ²."""

        def figure(state: Purification) -> float:
            return float(figures.purity_logs(state)[0][-1])

        narrow = self.bond < 2 ** (self.qubits // 2)
        blurred = narrow and figure(self._learnt.state) < -_TOO_MIXED * self.qubits
        own = self._product(figure, self._reason or self._restless or problems.MIXED * blurred, 2, 0.0)
        return self._or_model_free(own, self.shadow.purity, None)

    def expect(self, observable: Any) -> Any:
        """Estimate an observable, or each of a list. If the chain has `problems`, no model is used.

        Args:
            observable: As for `Shadow.expect`, such as "Z0Z7", "0.5*X0 - Z1", or an outcome.

        Returns:
            An `Estimate`, or a list of them.

        Raises:
            InputError: If the observable cannot be read, or names another qubit.
        """
        if (several := listed(observable)) is not None:
            return [self.expect(each) for each in several]
        if (bits := outcome_bits(observable, (2,) * self.qubits)) is not None:
            return self.fidelity("".join(map(str, bits)))
        terms = pauli_terms(observable, self.shadow.qubit_names)
        if self.problems:
            return self.shadow.expect(observable, readout=self._experiment.readout)
        constant, span = terms.pop((), 0.0), sum(map(abs, terms.values()))
        value, reach, _ = self._corrected(
            lambda state: sum(w * figures.expectation(state, p) for p, w in terms.items()), local=True
        )
        reach += (
            2 * self._hidden / self.qubits * sum(abs(weight) * len(pauli) for pauli, weight in terms.items())
        )
        scaled = value * (1 - self._apart)
        ends = (scaled, min(value, scaled) - reach, max(value, scaled) + reach)
        return Estimate(*(constant + np.clip(ends, -span, span)).tolist())

    @cached_property
    def entanglement(self) -> list[Estimate]:
        """Across each bond, in bits: half the Rényi-2 mutual information, (S_left + S_right - S) / 2.

        For a pure state that is the Rényi-2 entanglement entropy. For a mixed one it counts classical
        correlation too.
        """
        return self._profile(figures.entanglement, self._reason, self.qubits)

    def qubit_errors(self, target: Any = None) -> list[Estimate]:
        """Return each qubit's share of -ln F, which is about its chance of an error. They add up to -ln F.

        Args:
            target: As for `fidelity`. By default the pure state nearest to the chain, which shows the noise.

        Returns:
            An estimate for each qubit, from the left.

        Raises:
            InputError: As for `fidelity`.
        """
        return self._profile(partial(figures.error_shares, target=self._target(target)), self._reason, 1000)

    def bond_errors(self, target: Any = None) -> list[Estimate]:
        """Return the infidelity of the four qubits around each bond, to the same qubits of the target.

        Args:
            target: As for `qubit_errors`.

        Returns:
            An estimate for each bond, from the left.

        Raises:
            InputError: As for `fidelity`.
        """
        only_phase = set(self.problems) == {"bases"} and all(len(gap.axes) > 4 for gap in self._gaps)
        figure = partial(figures.bond_errors, target=self._target(target))
        return self._profile(figure, "" if only_phase else self._reason, 1)

    def suggest(self, count: int = 100) -> list[str]:
        """Return bases to measure next. They are random, but see any phase that is unmeasured so far.

        Args:
            count: How many.

        Returns:
            Labels such as "XYYX".
        """
        bases = coverage.suggested(
            self._gaps, self.qubits, count, self._experiment.random(str(self.shadow.shots))
        )
        return ["".join(AXES[axis] for axis in basis) for basis in bases.tolist()]

    def update(self, shadow: Shadow) -> Self:
        """Return the chain of these shots and the earlier ones. The fit goes on from where it stands.

        It starts afresh if the chain had `problems` or fails a test. So it does each time that the shots
        have doubled, since more shots can resolve a larger bond.

        Args:
            shadow: Further shots of the same state.

        Returns:
            A new chain. This one stays as it is.

        Raises:
            InputError: If they are not a `Shadow` of the same qubits.
        """
        if not isinstance(shadow, Shadow):
            raise InputError(f"Cannot add a {type(shadow).__name__}. Give a Shadow, as from read_shadow.")
        experiment = self._experiment.extended(shadow)
        if experiment.shadow.shots > 2 * experiment.searched or self.problems:
            return self.learn(replace(experiment, searched=0))
        return self.learn(experiment, self._learnt.state)

    def summary(self, target: Any = None, expect: Any = (), *, name: str | None = None) -> ChainSummary:
        """Return the figures together, to print or to save.

        Args:
            target: As for `fidelity`.
            expect: An observable, or a list of them.
            name: What to call the target.

        Returns:
            The summary.

        Raises:
            InputError: If the target or an observable does not fit the chain.
        """
        goal = self._target(target).tensors
        means = {str(each): self.expect(each) for each in ([expect] if listed(expect) is None else expect)}
        found = ({} if target is None else {"fidelity": self.fidelity(target)}) | {"purity": self.purity}
        facts = {name: getattr(self, name) for name in ("method", "bond", "kraus", "garbage", "problems")}
        facts |= {"counts": self.shadow.shots, "bases": len(self._experiment.data)}
        return ChainSummary(
            result=self,
            names=self.names,
            target=target_name(target, name),
            figures=found,
            expectations=means,
            qubit_errors=self.qubit_errors(goal),
            bond_errors=self.bond_errors(goal),
            entanglement=self.entanglement,
            statements=self._statements(found),
            facts=facts | {"suggested_bases": self.suggest() if self._gaps else []},
        )

    def to_quimb(self) -> Any:
        """Return the state for quimb: a `MatrixProductState` if pure, or ρ as a `MatrixProductOperator`."""
        require("quimb")
        from quimb.tensor import MatrixProductOperator, MatrixProductState

        tensors = self.tensors
        pure = all(tensor.shape[2] == 1 for tensor in tensors)
        if pure:
            arrays = [tensor[:, :, 0] for tensor in tensors]
        else:
            arrays = [
                np.einsum("askb,ctkd->acstbd", a, a.conj()).reshape(len(a) ** 2, 2, 2, -1) for a in tensors
            ]
        arrays = [arrays[0][0], *arrays[1:-1], arrays[-1][..., 0]]
        return (
            MatrixProductState(arrays, shape="lpr") if pure else MatrixProductOperator(arrays, shape="ludr")
        )

    def save(self, path: PathLike) -> None:
        """Write the chain with its shots and the fits to their halves, for `state.load`.

        Args:
            path: Of an NPZ file.

        Raises:
            InputError: If the file cannot be written.
        """
        models = self._replicas() if set(self.problems) <= {"bases"} else []
        storage.pack(self._experiment, replace(self._learnt, failures=self._failures), models).save(path)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        """Return the chain that `save` wrote.

        Args:
            archive: The contents of the file.

        Returns:
            The chain.
        """
        return cls(*storage.unpack(archive))

    @classmethod
    def learn(cls, experiment: Experiment, start: Purification | None = None) -> Self:
        """Return the fit of some shots. Users call `state.fit`.

        Args:
            experiment: The shots.
            start: A state to go on from.

        Returns:
            The chain.
        """
        with threads.taken_from_blas():
            search = ChainSearch(
                experiment.data, experiment.blocks, experiment.bond, experiment.random("search")
            )
            return cls(experiment, search.learn() if start is None else search.resume(start))

    def __repr__(self) -> str:
        return f"Chain(qubits={self.qubits}, bond={self.bond}, kraus={self.kraus}, shots={self.shadow.shots})"

    def __str__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @cached_property
    def _failures(self) -> list[checks.Misfit]:
        learnt, experiment = self._learnt, self._experiment
        if learnt.failures is not None or learnt.short:
            return learnt.failures or []
        with threads.taken_from_blas():
            return checks.misfits(
                learnt.state, experiment.data, experiment.blocks, experiment.random("twins")
            )

    @cached_property
    def _gaps(self) -> list[coverage.Gap]:
        return coverage.gaps(self._learnt.state, self._experiment.data)

    @cached_property
    def _excess(self) -> repeats.MissingPurity:
        experiment, rng = self._experiment, self._experiment.random("repeats")
        with threads.taken_from_blas():
            return repeats.excess(self._learnt.state, experiment.data, experiment.blocks.readout, rng)

    @property
    def _restless(self) -> str:
        return f"{problems.RESTLESS} {problems.WIDENED}" * bool(self._excess.restless)

    @property
    def _reason(self) -> str:
        return " ".join(self.problems.values())

    @property
    def _apart(self) -> float:
        """The share of shots that the figures set apart. On few qubits, white noise belongs to it."""
        return self.garbage * (self.qubits > MAX_QUBITS)

    @property
    def _hidden(self) -> float:
        """The most -ln F that noise can cost without showing in a pure fit."""
        return (self.kraus == 1) * _HIDDEN_NOISE * parameters(self._learnt.state) / (2 * self.shadow.shots)

    @cached_property
    def _unseen(self) -> float:
        """The same for the likeliest one kind of noise on all qubits, which a state like W hardly shows."""
        if self.kraus > 1 or self.bond > MAX_MIXED_BOND // 2:
            return 0.0
        with threads.taken_from_blas():
            return trace_of_noise(self._learnt.state, self._experiment.blocks, bound=True).most

    @property
    def _faint(self) -> float:
        """A Schmidt weight that the fit might have missed."""
        return 200 / self.shadow.shots

    def _described(self, state: Purification) -> Purification:
        return state if self.qubits > MAX_QUBITS else state.whole()

    def _replicas(self) -> list[replicas.Replicas]:
        if not self._fitted:
            experiment = self._experiment
            with threads.taken_from_blas():
                self._fitted = replicas.replicate(
                    self._learnt, experiment.blocks, experiment.readout, experiment.random("halves")
                )
        return self._fitted

    def _corrected(self, figure: Callable[[Purification], Any], local: bool = False) -> replicas.Debiased:
        """Return a figure without its bias. A `local` one is sharp enough to need only the freer model."""
        models = [self._replicas()[-1]._replace(weight=1.0)] if local else self._replicas()
        with threads.taken_from_blas():
            return replicas.corrected(models, lambda state: figure(self._described(state)))

    def _product(
        self, figure: Callable[[Purification], float], reason: str, power: int, gain: float
    ) -> Estimate:
        """Estimate a product over the qubits, of this power in ρ, from its logarithm."""
        if reason:
            return Withheld(math.nan, 0.0, 1.0, math.exp(figure(self._described(self._learnt.state))), reason)
        log, reach, error = self._corrected(figure)
        if self.kraus > 1:  # too few errors may span neighbours for the test to see
            gain += min(_UNSEEN * error, _OVERCOUNT * abs(log))
        kept = power * math.log1p(-self._apart)
        lost = power * (max(self._hidden, self._unseen) + 2 * math.sqrt(self._apart / self.shadow.shots))
        low, high = min(log, 0) + kept - reach - lost, log + reach + gain
        value, low, high = np.exp(np.minimum([min(log, 0) + kept, low, high], 0)).tolist()
        return Estimate(value, low if reach < 1 else 0.0, high)

    def _or_model_free(self, own: Estimate, figure: Callable[..., Estimate], of: Any) -> Estimate:
        if not isinstance(own, Withheld):
            return own
        free = tighter(Estimate(math.nan), lambda: figure(of, readout=self._experiment.readout))
        return own if math.isnan(free.value) else ModelFree(free.value, free.low, free.high)

    def _profile(self, figure: Callable[[Purification], Reals], reason: str, most: float) -> list[Estimate]:
        if reason:
            fitted = figure(self._described(self._learnt.state))
            return [Withheld(math.nan, 0.0, float(most), value, reason) for value in fitted.tolist()]
        values, reach, _ = self._corrected(figure)
        # A site's errors are a few counts, so one that saw fewer by chance also scatters less than it should.
        reach = _LOCAL * np.maximum(reach, np.median(reach)) + 4 * self._hidden / self.qubits
        ends = np.clip([values, values - reach, values + reach], 0, most)
        return [Estimate(*row) for row in ends.T.tolist()]

    def _target(self, target: Any) -> Purification:
        if target is None:
            return self._learnt.state.truncated(kraus=1)
        return pure_target(target, self.shadow)

    def _statements(self, found: dict[str, Estimate]) -> dict[str, Statement]:
        kind = "pure state" if self.kraus == 1 else f"mixed state of Kraus dimension {self.kraus} and"
        withheld = (each.reason for each in found.values() if isinstance(each, Withheld))
        reasons = [*self.problems.values()] or [*dict.fromkeys(filter(None, [self._restless, *withheld]))]
        passed = " It passes its tests against the shots." * (not reasons)
        said = {"Model": Statement(f"A {kind}{' of' * (self.kraus == 1)} bond {self.bond}.{passed}")}
        if reasons:
            said["Withheld"] = Statement(" ".join(reasons), True)
        if self._apart:
            said["Garbage"] = Statement(problems.GARBAGE.format(share=self.garbage), True)
        said |= corrected(["readout"] * (self._experiment.readout is not None))
        notes = getattr(self.shadow, "notes", ())
        return said | ({"Notes": Statement("; ".join(notes))} if notes else {})
