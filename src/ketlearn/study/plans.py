"""A plan: a study with a checked value for each setting, its trials and its seed."""

import difflib
import hashlib
import json
import math
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ketlearn.core.errors import InputError, located
from ketlearn.core.fingerprints import fingerprint, release
from ketlearn.io.atomic import PathLike
from ketlearn.io.text import open_text
from ketlearn.study.definition import Study
from ketlearn.study.papers import BUILT_IN
from ketlearn.study.settings import Setting, Value, check_commas, fold, match, read
from ketlearn.study.trials import TrialGrid

MAX_TRIALS = 10**6  # over all cells
MAX_PLAN_CHARACTERS = 2**20
_COUNTS = {
    "trials": Setting(1, "The trials of each cell.", least=1, most=MAX_TRIALS),
    "seed": Setting(0, "The seed of everything random.", least=0),
}
_SECTIONS = ("settings", "grid", "parameters", "params", "study", "plan")  # they only group the keys
_OPTIONS = ("workers", "scheduler", "output")


@dataclass(frozen=True)
class StudyPlan:
    """What a run will do."""

    study: Study
    grid: TrialGrid

    def identities(self) -> list[bytes]:
        """Return for each trial a hash of all that its result depends on, and of nothing else."""
        grid, found = self.grid, list[bytes]()
        common = [release(), np.__version__, self.study.name, fingerprint(self.study.trial), grid.seed]
        code = {
            name: {one.label: fingerprint(one.value) for one in options}
            for name, options in grid.options.items()
            if self.study.settings[name].callables
        }
        for first in range(0, len(grid), grid.trials):
            labels = grid.trial(first).labels
            cell = [common, labels, {name: hashes[labels[name]] for name, hashes in code.items()}]
            stem = hashlib.sha256(json.dumps(cell, sort_keys=True).encode()).digest()
            found += (hashlib.sha256(stem + index.to_bytes(8)).digest() for index in range(grid.trials))
        return found


def built_in(name: str) -> Study:
    """Return one of the studies that come with ketlearn."""
    module = BUILT_IN[match(name, BUILT_IN, "study")]
    study: Study = import_module(f"ketlearn.study.papers.{module}").STUDY
    return study


def available() -> dict[str, Study]:
    """Return the studies that come with ketlearn, by name."""
    return {name: built_in(name) for name in BUILT_IN}


def make_plan(
    source: Study | PathLike, changes: Iterable[tuple[str, Any]], file: PathLike | None
) -> StudyPlan:
    """Check a study, a built-in name or a plan file, with changes to its settings, `trials` and `seed`."""
    if not isinstance(source, Study | str | os.PathLike):
        raise InputError(f"Cannot run a {type(source).__name__}. Give a Study, its name, or a plan file.")
    if isinstance(source, Study):
        study, chosen = _checked(source), dict[str, list[Value]]()
    elif fold(source) in map(fold, BUILT_IN) or not (Path(source).suffix or Path(source).is_file()):
        study, chosen = built_in(str(source)), {}
    else:
        study, chosen = _read_plan(Path(source).expanduser())
    if file is not None:
        files = [name for name, setting in study.settings.items() if setting.kind is Path]
        if not files:
            raise InputError(f"The study {study.name} reads no file. Leave {file} out.")
        changes = [*changes, (files[0], file)]
    chosen |= _choose(study, changes, Path())
    defaults = {name: setting.default for name, setting in study.settings.items()} | {"trials": study.trials}
    left = [(name, value) for name, value in (defaults | {"seed": 0}).items() if name not in chosen]
    chosen |= _choose(study, left, Path())
    options, trials = {name: chosen[name] for name in study.settings}, chosen["trials"][0].value
    if (cells := math.prod(map(len, options.values()))) * trials > MAX_TRIALS:
        raise InputError(
            f"{cells:,} cells of {trials:,} trials are past the limit of {MAX_TRIALS:,} trials. "
            "Give fewer values or trials, or split the plan."
        )
    axes = [name for name, setting in study.settings.items() if setting.axis]
    plan = StudyPlan(study, TrialGrid(options, axes, trials, chosen["seed"][0].value))
    if study.check:
        study.check(plan.grid.settings("value"))
    return plan


def _checked(study: Study) -> Study:
    if not re.fullmatch(r"\w[-\w. ]{0,79}", study.name):
        raise InputError(
            f"A study's name goes into file names, which {study.name!r} cannot. Use plain words."
        )
    for name, setting in study.settings.items():
        if not isinstance(setting, Setting):
            raise InputError(
                f"The study's {name} must be a Setting, such as Setting({setting!r}, 'What it is.')."
            )
        if name in (*_COUNTS, "trial"):
            raise InputError(f"Every study has {name} already. Give your setting another name.")
    return study


def _choose(study: Study, entries: Iterable[tuple[str, Any]], folder: Path) -> dict[str, list[Value]]:
    settings, chosen = {**study.settings, **_COUNTS}, {}
    for key, given in entries:
        if (option := fold(key)) in _OPTIONS and option not in settings:
            raise InputError(f"{key} is no part of a plan. Give it as --{option}, or as {option}= in Python.")
        name = match(key, settings, "setting")
        if name in chosen:
            raise InputError(f"{name} is given twice. Keep one.")
        chosen[name] = read(name, settings[name], given, folder)
    return chosen


def _read_plan(path: Path) -> tuple[Study, dict[str, list[Value]]]:
    text = ""
    with open_text(path) as opened:
        for chunk in opened.chunks:
            text += chunk
            if len(text) > MAX_PLAN_CHARACTERS:
                raise InputError(f"{path} is past the limit of {MAX_PLAN_CHARACTERS >> 20} MiB for a plan.")
    with located(path):
        study, others = _take_study(_entries(text))
        settings = {fold(name): setting for name, setting in study.settings.items()}
        for key, typed in re.findall(r"^[ \t]*([-\w]+)[ \t]*=[ \t]*(\[[-+\d,\s]*\])", text, re.M):
            if fold(key) in settings:
                check_commas(key, settings[fold(key)], typed)
        return study, _choose(study, others, path.parent)


def _take_study(entries: list[tuple[str, Any]]) -> tuple[Study, list[tuple[str, Any]]]:
    """Return the study that a plan names, and its other entries. Beside `study`, a `name` is only a title."""
    keys = [fold(key) for key, _ in entries]
    naming = "study" if "study" in keys else "name"
    if keys.count(naming) != 1:
        near = [] if naming in keys else difflib.get_close_matches("study", keys, 1)
        guess = f" Did you mean 'study' for {near[0]!r}?" if near else ""
        raise InputError(f'A plan names one study, in a line such as study = "online-regret".{guess}')
    others = [entry for entry, key in zip(entries, keys, strict=True) if key not in ("study", "name")]
    return built_in(entries[keys.index(naming)][1]), others


def _entries(text: str) -> list[tuple[str, Any]]:
    """Return the keys of a plan with their values, from its top and from its sections alike."""
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1].strip()[:200] if found else ""
        advice = (
            'A plan is TOML, with lines such as learners = ["ogd", "ftpl"]. Text goes in straight quotes.'
        )
        if "\\" in line:
            advice = "Put a path with backslashes in single quotes."
        elif re.search(r"\d,\d", line):
            advice = "If that is a decimal comma, write a point. A list goes in square brackets."
        raise InputError(f"{error}{f', in `{line}`' * bool(line)}. {advice}") from None
    entries: list[tuple[str, Any]] = []
    for key, value in document.items():
        if isinstance(value, Mapping):
            match(key, _SECTIONS, "section")
        entries += value.items() if isinstance(value, Mapping) else [(key, value)]
    return entries
