"""The settings and tables of a study, as people read them."""

import json
from typing import TYPE_CHECKING, Any

from ketlearn.core.parallel import InputFile
from ketlearn.report.text import printable
from ketlearn.study.definition import Results, Study
from ketlearn.study.settings import describe_value

if TYPE_CHECKING:
    from polars import DataFrame

_SHOWN_ROWS = 30  # of a table, in a terminal


def shown(value: Any, exact: bool = False) -> str:
    """Return a cell of a table or, if `exact`, a setting.

    >>> shown((0.123456, 2000, "ogd", None))
    '0.1235, 2000, ogd, '
    """
    if isinstance(value, list | tuple):
        return ", ".join(shown(one, exact) for one in value)
    if isinstance(value, InputFile):
        return f"{value.name} (SHA-256 {value.digest[:12]}…)"
    if isinstance(value, float) and exact:
        return str(value).removesuffix(".0")
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    return "" if value is None else str(value)


def cells(table: "DataFrame") -> list[list[str]]:
    """Return the header of a table, then its rows."""
    return [[shown(cell) for cell in row] for row in (table.columns, *table.rows())]


def describe(results: Results) -> str:
    """Return what `study run` prints."""
    reused = f", of which {results.reused:,} were already finished" * bool(results.reused)
    lines = [f"{results.study.name}: {results.total:,} trials{reused}"]
    for title, table in results.tables.items():
        lines += ["", title, *_aligned(cells(table.head(_SHOWN_ROWS)))]
        if len(table) > _SHOWN_ROWS:
            lines.append(f"  … and {len(table) - _SHOWN_ROWS:,} more rows in the report")
    for heading, paths in (
        ("Wrote", results.files),
        ("The results that were there are now", results.earlier),
    ):
        if paths:
            lines += ["", heading, *(f"  {printable(str(path))}" for path in paths)]
    return "\n".join(lines)


def to_json(results: Results) -> dict[str, Any]:
    """Return what `study run --json` prints. A number that is not finite is null."""
    return {
        "study": results.study.name,
        "settings": {
            name: shown(v) if isinstance(v, InputFile) else v for name, v in results.settings.items()
        },
        **{name: getattr(results, name) for name in ("trials", "seed", "total", "reused")},
        "rows": len(results.table),
        "files": list(map(str, results.files)),
        "earlier": list(map(str, results.earlier)),
        "tables": {title: json.loads(table.write_json()) for title, table in results.tables.items()},
    }


def outline(study: Study) -> dict[str, Any]:
    """Return what `study list --json` prints of a study."""
    settings = {
        name: {"default": one.default, "axis": one.axis, "takes": describe_value(one), "help": one.help}
        for name, one in study.settings.items()
    }
    return {"name": study.name, "summary": study.summary, "trials": study.trials, "settings": settings}


def describe_study(study: Study) -> str:
    """Return what `study list NAME` prints."""
    lines = [f"{study.name}: {study.summary}", "", f"trials = {study.trials}"]
    for name, setting in study.settings.items():
        several = (
            "An axis. " * setting.axis + "Each value is"
            if isinstance(setting.default, list | tuple)
            else "It is"
        )
        default = shown(setting.default, exact=True) or ("(required)" if setting.required else "(none)")
        lines += [f"{name} = {default}", f"    {setting.help} {several} {describe_value(setting)}."]
    return "\n".join(lines)


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [printable("  " + "  ".join(map(str.ljust, row, widths)).rstrip()) for row in rows]
