"""The options that several commands share. Importing this loads no numerical library."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

Source = Annotated[str, typer.Argument(metavar="COUNTS", help="A file of counts, or - for standard input.")]
Target = Annotated[
    str | None,
    typer.Option(
        help="The state to compare with: bell, phi-, psi+, psi-, ghz, w, cluster, a product such as "
        "0+R, or a file with a ket, a density matrix, a saved result or an OpenQASM circuit."
    ),
]
Circular = Annotated[str, typer.Option(help="The sign in R = (H ± iV)/√2: +i or -i.")]
Bits = Annotated[
    str | None,
    typer.Option(
        help="For outcomes with extra bits: the classical bit of each letter of the basis, such as 4,2,0. "
        "Bit 0 is the rightmost."
    ),
]
Conf = Annotated[
    str | None, typer.Option(help="The conf file of Kwiat's format, if it is not beside the data.")
]
By = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN",
        help="Give a result for each label in this column or JSON key. May be given repeatedly.",
    ),
]
Pool = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN",
        help="Take the values of this column or JSON key as one state. May be given repeatedly.",
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ROLE=COLUMN",
        help="Which column holds what, by name or by place, such as setting=remark,count=4. "
        "A + joins columns: outcome=c0+c1.",
    ),
]
Bases = Annotated[
    str | None,
    typer.Option(help="The settings in order, if the file names none: XX,XY,... or, for all nine, XYZ:2."),
]
Dims = Annotated[
    str | None,
    typer.Option(help="The levels of each site, such as 2,3. With 2, an outcome past 1 has leaked."),
]
KetFile = Annotated[
    str | None, typer.Option("--kets", metavar="FILE", help="The kets or effects of each setting.")
]
Plates = Annotated[
    str | None,
    typer.Option(help="For wave-plate angles, what the light meets: qwp,hwp,H or, say, hwp,qwp,V,slow."),
]
Encoding = Annotated[str | None, typer.Option(help="The encoding, such as cp1252, if it is not Unicode.")]
Readout = Annotated[
    Path | None, typer.Option(help="A file with the readout matrix M[measured, true], or calibration counts.")
]
Efficiency = Annotated[
    str | None,
    typer.Option(help="The relative efficiency of each outcome's detectors, such as 1,0.9,0.95,0.86."),
]
Shots = Annotated[
    float | None, typer.Option(help="The shots of each basis, if the file holds probabilities.")
]
Expect = Annotated[
    list[str] | None, typer.Option(help="Such as ZZ,XI or Z0Z2 or '0.5*Z0Z1 - X2'. May be given repeatedly.")
]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw the result: a .png, .svg or .pdf file.")
]
Page = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE", help="Write a self-contained .html page of the result."),
]
Bars = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Draw the matrix as 3D bars, with the target in outline: .pdf, .svg, .png."
    ),
]
Paulis = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Draw the means of Pauli strings with error bars: .pdf, .svg or .png."),
]
TableFile = Annotated[
    Path | None,
    typer.Option(
        "--table", metavar="FILE", help="Write the figures of all results as one table: .csv or .tex."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of everything random.")]
Device = Annotated[str, typer.Option(help="cpu, or cuda for an NVIDIA GPU through torch.")]
Workers = Annotated[int | None, typer.Option(help="The local processes to work in. Default: one a core.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster, and not on local workers.")
]


# The options of `state.read_counts`, each with its default.
_READING = {
    "pool": (Pool, None),
    "columns": (Columns, None),
    "bases": (Bases, None),
    "dims": (Dims, None),
    "kets": (KetFile, None),
    "plates": (Plates, None),
    "circular": (Circular, "+i"),
    "bits": (Bits, None),
    "conf": (Conf, None),
    "encoding": (Encoding, None),
}


def reads_counts(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that say how to read counts, in the place of its parameter `reading`.

    It gets them as a dictionary, to be passed on as in `read_counts(source, **reading)`.
    """

    @wraps(command)
    def with_options(**given: Any) -> None:
        reading = {name: given.pop(name) for name in _READING}
        numbers = {name: parse_bits(reading[name], f"--{name}") for name in ("bits", "dims")}
        command(reading=reading | numbers, **given)

    kind, parameters = inspect.Parameter.KEYWORD_ONLY, []
    for name, own in inspect.signature(command).parameters.items():
        shared = [inspect.Parameter(key, kind, default=d, annotation=a) for key, (a, d) in _READING.items()]
        parameters += shared if name == "reading" else [own.replace(kind=kind)]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options


def parse_bits(text: str | None, option: str = "--bits") -> list[int] | None:
    """Return the numbers that an option lists."""
    try:
        return None if text is None else [int(bit) for bit in text.replace(",", " ").split()]
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a list such as 3,2.", param_hint=option) from None
