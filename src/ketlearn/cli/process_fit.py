"""`ketlearn process fit` and `simulate`."""

import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ketlearn.cli import options
from ketlearn.cli.outputs import check_outputs
from ketlearn.core.errors import InputError

if TYPE_CHECKING:
    from ketlearn.cli.pictures import Pictures
    from ketlearn.process import Gate, GateSummary, GateTracker

_NAMES = "a name such as cz, cx, h, identity or 'rx(pi/2)', or a file with a unitary or OpenQASM"
Target = Annotated[str | None, typer.Option(help=f"The gate to compare with: {_NAMES}.")]
Preparation = Annotated[
    str | None,
    typer.Option(
        help="What was really prepared: the chance of the opposite state, such as 0.01 or 0.01,0.02 for each "
        "qubit; or a JSON file with the measured state of each letter."
    ),
]


@options.reads_counts
def fit(
    source: options.Source,
    target: Target = None,
    method: Annotated[
        str, typer.Option(help="auto (regularised, and the most accurate), mle or linear.")
    ] = "auto",
    readout: options.Readout = None,
    preparation: Preparation = None,
    inputs: Annotated[
        Path | None,
        typer.Option(help="A JSON file with the ket or matrix of each label, if they are not letters."),
    ] = None,
    efficiency: options.Efficiency = None,
    loss: Annotated[
        bool, typer.Option("--loss", help="The gate may lose more of some inputs than of others.")
    ] = False,
    shots: options.Shots = None,
    by: options.By = None,
    *,
    reading: dict[str, Any],
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    as_json: options.Json = False,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="Save the gate with its counts, for `ketlearn show`."),
    ] = None,
    plot: options.Plot = None,
    page: options.Page = None,
    table: options.TableFile = None,
) -> None:
    """Reconstruct the gate behind a file of counts, with error bars, and say what to fix.

    The file is as for `state fit`, with a column `preparation` of labels such as 0+. With --by, {label} in
    the name of an output stands for each label.
    """
    from ketlearn import process
    from ketlearn.cli.patterns import check_patterns, named, stems_of
    from ketlearn.cli.pictures import Pictures, check_table, write_table
    from ketlearn.cli.progress import Progress
    from ketlearn.state.read import read_readout, read_states

    check_table(table)
    check_patterns([output, plot, page], files=False, labels=bool(by))
    settings = {
        "readout": None if readout is None else read_readout(readout),
        "preparation": read_preparation(preparation),
        "efficiency": None if efficiency is None else efficiency.replace(",", " ").split(),
    }
    reading |= {"shots": shots, "inputs": None if inputs is None else read_states(inputs)}
    with Progress("Reading the counts"):
        groups = (
            process.read_groups(source, by, **reading) if by else {"": process.read_counts(source, **reading)}
        )
    stems = stems_of(list(groups)) if by else {"": ""}
    paths = {
        label: [named(path, source, stem) for path in (output, plot, page)] for label, stem in stems.items()
    }
    drawn = [path for own in paths.values() for path in own[1:]]
    given = [source, readout, preparation, inputs, target, reading["conf"], reading["kets"]]
    check_outputs([*drawn, table], given, archives=[own[0] for own in paths.values()])
    summaries = {}
    for label, counts in groups.items():
        saved, pictures = paths[label][0], Pictures(paths[label][1], paths[label][2], source)
        goal = None if target is None else resolve_gate(target, counts.input_dims, counts.output_dims)
        with Progress(f"Fitting the gate {label}".strip()) as shown:
            gate = process.fit(
                counts, method, loss=loss, seed=seed, device=device, progress=shown.residual, **settings
            )
            if saved:
                gate.save(saved)
        summaries[label] = describe(gate, goal, target, pictures, as_json=as_json, label=label)
    write_table(table, summaries if by else summaries[""])


def describe(
    gate: "Gate | GateTracker",
    goal: Any,
    name: str | None,
    pictures: "Pictures | None",
    *,
    as_json: bool,
    label: str = "",
) -> "GateSummary":
    """Print a gate's summary, and draw it."""
    from ketlearn.cli.patterns import heading, label_facts
    from ketlearn.cli.progress import Progress

    with Progress("Working out the error bars"):
        summary = gate.summary(goal, name=name)
    if pictures:
        pictures.write(summary, goal, name)
    if as_json:
        print(json.dumps(label_facts(label) | summary.to_json()))
    else:
        print(f"{heading(label, label, None)}\n{summary}\n" if label else summary)
    return summary


def simulate(
    name: Annotated[str, typer.Argument(metavar="GATE", help=f"The gate: {_NAMES}.")],
    qubits: Annotated[int | None, typer.Option(help="The size of the identity.")] = None,
    shots: Annotated[int, typer.Option(help="The shots of each input in each basis.")] = 1000,
    noise: Annotated[float, typer.Option(help="The share of white noise in the output.")] = 0.0,
    inputs: Annotated[
        str, typer.Option(help="4 or 6 states of each qubit, or labels such as 00,0+,R1.")
    ] = "4",
    bases: Annotated[str | None, typer.Option(help="The bases, such as XX,ZZ. By default, all.")] = None,
    readout: options.Readout = None,
    preparation: Preparation = None,
    seed: options.Seed = 0,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Write the counts here, as CSV.")
    ] = None,
) -> None:
    """Simulate the counts of a known gate on qubits."""
    from ketlearn import process
    from ketlearn.cli.progress import Progress
    from ketlearn.io.atomic import replacing
    from ketlearn.process.writing import csv_text
    from ketlearn.state.read import read_readout

    check_outputs([output], [name, readout, preparation])
    with Progress("Simulating"):
        counts = process.simulate(
            _name_or_matrix(name),
            shots,
            qubits=qubits,
            noise=noise,
            inputs=int(inputs) if inputs in ("4", "6") else inputs.replace(",", " ").split(),
            bases=None if bases is None else bases.replace(",", " ").split(),
            readout=None if readout is None else read_readout(readout),
            preparation=read_preparation(preparation),
            seed=seed,
        )
        if set(counts.input_dims) != {2}:
            raise InputError(
                "The inputs of qudits have no labels for a file. Use process.simulate in Python."
            )
        if output is not None:
            with replacing(output) as stream:
                stream.writelines(piece.encode() for piece in csv_text(counts))
    if output is None:
        sys.stdout.writelines(csv_text(counts))
    else:
        print(f"Simulated {counts.total:,.0f} shots in {len(counts.observed):,} settings, into {output}.")


def resolve_gate(text: str, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> Any:
    """Return the unitary that `--target` names, for a gate between sites of these dimensions."""
    from ketlearn.process.gates import as_unitary

    return as_unitary(_name_or_matrix(text), math.prod(inputs), math.prod(outputs))


def _name_or_matrix(text: str) -> Any:
    from ketlearn.process import named_gate
    from ketlearn.state.read import read_matrix

    try:
        named_gate(text)
    except InputError:
        if Path(text).suffix.lower() == ".qasm":
            from ketlearn.interop.qiskit.circuits import read_circuit

            return read_circuit(text)
        if Path(text).is_file() or Path(text).suffix[1:].isalpha():
            return read_matrix(text, ("unitary", "gate", "matrix"))
        raise
    return text


def read_preparation(text: str | None) -> Any:
    """Return what `--preparation` gives: one chance, one for each qubit, or the states in a file."""
    from ketlearn.state.read import read_states

    try:
        chances = None if text is None else [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        return read_states(str(text))
    return chances[0] if chances and len(chances) == 1 else chances
