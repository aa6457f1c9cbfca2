"""A setting of a study, and its value as Python, TOML or a command line gives it."""

import difflib
import math
import os
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.core.parallel import InputFile

MAX_VALUES = 10_000
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", Path: "a file"}
_COMMA = "If that is a decimal comma, write a point."


@dataclass(frozen=True)
class Setting:
    """One setting of a study.

    Attributes:
        default: Its value, which also gives its type: int, float, bool or str. A list makes it an axis: a
            plan may give several values, a trial sees one, and the results have a column of them. A tuple is
            a list that each trial sees whole.
        help: A sentence on what it is.
        choices: The only values that it takes, if there are any.
        least: The least value of a number.
        most: The greatest value of a number.
        kind: The type, where the default is None. With `Path`, trials and checks see an `InputFile`: call
            `trial["ratings"].read(read_ratings)`.
        required: Whether a value must be given, where the default is None.
        callables: Whether a value may also be a user's function or class, which the trial gets as it is. Its
            label is its `__name__`, or its key where the values are given as a dict.
    """

    default: Any
    help: str
    _: KW_ONLY
    choices: Sequence[Any] = ()
    least: float = -math.inf
    most: float = math.inf
    kind: type | None = None
    required: bool = False
    callables: bool = False

    @property
    def axis(self) -> bool:
        """Whether each value makes cells of its own."""
        return isinstance(self.default, list)


class Value(NamedTuple):
    """What a trial is given, and how the results name it."""

    value: Any
    label: Any


def fold(name: object) -> str:
    """Return a name without its letter case, and with `_` for `-` and spaces."""
    return re.sub(r"[-\s]", "_", str(name).strip().lower())


def match(given: object, names: Iterable[str], what: str) -> str:
    """Return the name that was meant, or refuse it with the nearest.

    >>> match("Step-Size", ["step_size", "rounds"], "setting")
    'step_size'
    """
    names = list(names)
    if isinstance(given, str) and given in names:
        return given
    known, folded = {fold(name): name for name in names}, fold(given)[:100]
    if folded in known:
        return known[folded]
    holders = [name for name in known if len(folded) > 1 and folded in name]
    near = difflib.get_close_matches(folded, known, 1, 0.5) or holders
    guess = f" Did you mean {known[near[0]]!r}?" if near else ""
    raise InputError(f"There is no {what} {reprlib.repr(given)}.{guess} Choose from {', '.join(names)}.")


def name_of(maker: object) -> str:
    """Return the name of a function, a class, or a partial of either."""
    return str(getattr(getattr(maker, "func", maker), "__name__", type(maker).__name__))


def kind_of(setting: Setting) -> type:
    """Return the type of one value of a setting."""
    default = setting.default
    known = [*(default if isinstance(default, list | tuple) else [default]), *setting.choices]
    kinds = {np.asarray(value).dtype.kind for value in known}
    order = {"U": str, "f": float, "i": int, "b": bool}
    return setting.kind or next((kind for code, kind in order.items() if code in kinds), str)


def describe_value(setting: Setting) -> str:
    """Return what a value of a setting must be."""
    if setting.choices:
        return "one of " + ", ".join(map(str, setting.choices))
    least, most = (f"{end:,}".removesuffix(".0") for end in (setting.least, setting.most))
    limits = {
        (True, True): f" from {least} to {most}",
        (True, False): f" of at least {least}",
        (False, True): f" of at most {most}",
    }.get((math.isfinite(setting.least), math.isfinite(setting.most)), "")
    return _KINDS.get(kind_of(setting), "text") + limits


def check_commas(name: str, setting: Setting, text: str) -> None:
    """Refuse a list, as it was typed, that may be one number with a comma in it."""
    kind = kind_of(setting)
    if kind is float and "." not in text and re.search(r"\d,\d+(?![\deE])", text):
        raise InputError(f"{name} is {text}. {_COMMA} If it is a list, put a space after each comma.")
    if kind is int and re.search(r"\d,0\d\d\b", text):
        raise InputError(f"{name} is {text}. Write a number with no comma between its thousands.")


def read(name: str, setting: Setting, given: Any, folder: Path) -> list[Value]:
    """Return the values of an axis, or else the one value of a setting. Files are sought in `folder`."""
    if given is None and setting.required:
        raise InputError(f"Give {name} ({describe_value(setting)}). {setting.help}")
    if given is None and setting.default is None:
        return [Value(None, None)]
    several = isinstance(setting.default, list | tuple)
    if isinstance(given, str) and kind_of(setting) is not Path:
        check_commas(name, setting, given)
        given = [part.strip(" '\"") for part in given.strip(" []").split(",")] if several else given
    if not isinstance(given, Mapping | list | tuple | range) and not getattr(given, "ndim", 0):
        given = [given]
    if not 1 <= len(given) <= (MAX_VALUES if several else 1):
        takes = f"1 to {MAX_VALUES:,} values" if several else "one value, as it is not an axis of this study"
        raise InputError(f"{name} has {len(given):,} values. It takes {takes}.")
    labelled = given.items() if isinstance(given, Mapping) else ((None, value) for value in given)
    values = [_one(name, setting, value, label, folder) for label, value in labelled]
    if not isinstance(setting.default, tuple) or setting.callables or setting.choices:
        labels = set()
        for value in values:
            if value.label in labels:
                advice = ", or name them in a dict" * callable(value.value)
                raise InputError(f"{name} lists {value.label!r} twice. Give each value once{advice}.")
            labels.add(value.label)
    return [Value(*zip(*values, strict=True))] if isinstance(setting.default, tuple) else values


def _one(name: str, setting: Setting, given: Any, label: object, folder: Path) -> Value:
    kind = kind_of(setting)
    if callable(given) and setting.callables:
        return Value(given, name_of(given) if label is None else str(label))
    if label is not None and label != given:
        raise InputError(f"{name} has {label!r} = {reprlib.repr(given)}. Give a plain list of values.")
    if kind is Path and isinstance(given, str | os.PathLike):
        file = InputFile.of(folder / Path(given).expanduser())
        return Value(file, file.digest)
    if kind is str and setting.choices and not callable(given):
        given = match(given, setting.choices, name)
    value = _convert(given, kind)
    outside = kind in (int, float) and value is not None and not setting.least <= value <= setting.most
    if value is None or outside or (setting.choices and value not in setting.choices):
        comma = f" {_COMMA}" * bool(isinstance(given, str) and re.search(r"\d,\d", given))
        raise InputError(f"{name} must be {describe_value(setting)}, not {reprlib.repr(given)}.{comma}")
    return Value(value, value)


def _convert(given: Any, kind: type) -> Any:
    if kind is bool:
        return _TRUTHS.get(fold(given))
    if isinstance(given, str) and kind in (int, float):
        for parse in (int, float):
            with suppress(ValueError):
                return _convert(parse(given), kind)
    if kind is str and isinstance(given, str):
        return str(given)
    if kind in (int, float) and isinstance(given, Real) and not isinstance(given, bool):
        number: Any = given
        if kind is float and abs(number) < 1e308:
            return float(number) + 0.0  # -0.0 is 0.0
        if abs(number) < 2**64 and (isinstance(given, Integral) or float(number).is_integer()):
            return int(number)
    return None
