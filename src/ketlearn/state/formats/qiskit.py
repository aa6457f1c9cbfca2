"""Qiskit's results as they are saved: `Result.to_dict()`, and the JSON of IBM's runtime.

Each circuit becomes a record `{"basis": ..., "counts": {...}}`, without a basis if nothing in it names one.
"""

import base64
import io
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.core.limits import MAX_TEXT
from ketlearn.io.cells import shown
from ketlearn.io.text import reading
from ketlearn.state.formats.mapping import as_counts
from ketlearn.state.formats.outcomes import parse_key

_REGISTER = re.compile(r"ketlearn_([XYZ]+|[01]+)(?:_\d+)*")  # as `measurement_circuits` names it
_CIRCUIT = re.compile(r"(?i)(?:.*[_ :=-])?([XYZ]+)")
_LONGEST = 2**14  # bits in one shot


def is_result(value: Any) -> bool:
    """Say whether a JSON value is the result of a job, or a list of them."""
    value = value[0] if isinstance(value, list) and value else value
    if not isinstance(value, dict):
        return False
    first = results[0] if isinstance(results := value.get("results"), list) and results else None
    sampled = isinstance(first, dict) and isinstance(first.get("data"), dict)
    return "__type__" in value or "quasi_dists" in value or (sampled and not _has_own_label(first))


def _has_own_label(record: Any) -> bool:
    return "basis" in record or "setting" in record


def records(value: Any) -> list[dict[str, Any]]:
    """Return a record for each circuit. That of a calibration circuit has "prepared" in the place of "basis".

    Raises:
        InputError: If a circuit has no counts, or sweeps several values of its parameters.
    """
    try:
        jobs = value if isinstance(value, list) else [value]
        return [record for job in jobs for record in _records(_bare(job))]
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"this is not a whole result of Qiskit's, with counts ({type(error).__name__}: {error}). "
            "Save that of a sampler or of backend.run."
        ) from None


def _bare(value: Any) -> Any:
    """Take a value out of the `{"__type__": ..., "__value__": ...}` that the runtime puts around it."""
    return value["__value__"] if isinstance(value, dict) and "__type__" in value else value


def _records(job: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for chances, facts in zip(job.get("quasi_dists", ()), job.get("metadata", ()), strict=False):
        counts = {key: chance * facts["shots"] for key, chance in chances.items()}
        yield _record(counts, {}, facts.get("circuit_metadata") or {}, "")
    circuits = (
        [] if "quasi_dists" in job else [job] if "data" in job else job.get("pub_results") or job["results"]
    )
    for circuit in map(_bare, circuits):
        data, header = _bare(circuit["data"]), circuit.get("header") or {}
        facts = header.get("metadata") or (circuit.get("metadata") or {}).get("circuit_metadata") or {}
        if header or ("counts" in data and "num_bits" not in data["counts"]):
            sizes = dict(header.get("creg_sizes") or ())
            yield _record(data["counts"], sizes, facts, str(header.get("name", "")))
            continue
        registers = {name: _bare(bits) for name, bits in data.get("fields", data).items()}
        ours = [name for name in registers if _REGISTER.fullmatch(name)]
        sizes = {name: registers[name]["num_bits"] for name in ours or registers}
        shots, shift = None, 0
        for name, size in sizes.items():
            numbers = _shots(registers[name])
            shots = [(a or 0) | b << shift for a, b in zip(shots or [0] * len(numbers), numbers, strict=True)]
            shift += min(size, _LONGEST)
        yield _record(dict(Counter(map(hex, shots or ()))), sizes, facts, "")


def _shots(register: dict[str, Any]) -> list[int]:
    """Return the outcome of each shot of one register."""
    if "samples" in register:
        return [int(sample, 16) for sample in register["samples"]]
    with reading("its array of shots"):
        packed = zlib.decompressobj().decompress(base64.b64decode(_bare(register["array"])), MAX_TEXT)
        stream = io.BytesIO(packed)
        np.lib.format.read_magic(stream)
        shape = np.lib.format.read_array_header_1_0(stream)[0]
        array = np.frombuffer(packed, np.uint8, offset=stream.tell()).reshape(shape)
    if array.size != shape[-1] * shape[-2]:
        raise InputError(
            f"a circuit sweeps parameter values of shape {shape[:-2]}. Pick one in Python, with "
            "interop.qiskit.read_counts(result, index=...)."
        )
    return [int.from_bytes(shot) for shot in array.reshape(shape[-2:])]


def _record(
    counts: dict[str, Any], sizes: dict[str, int], facts: dict[str, Any], name: str
) -> dict[str, Any]:
    """Name the basis by our register, by the circuit's metadata, or by its name. `sizes` start at bit 0."""
    shifts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
    spans = [range(shifts[register], shifts[register] + size) for register, size in sizes.items()]
    said = next((facts[key] for key in ("basis", "setting", "pauli") if key in facts), None)
    if ours := next(filter(None, map(_REGISTER.fullmatch, sizes)), None):
        said, spans = ours[1], [spans[list(sizes).index(ours[0])]]
    elif "m_idx" in facts:  # qiskit-experiments lists qubit 0 first
        if "p_idx" in facts:
            raise InputError("this is the tomography of a gate. Give each row's preparation in a table.")
        said, spans = "".join("ZXY"[axis] for axis in facts["m_idx"][::-1]), [facts["clbits"]]
    elif said is None and (named := _CIRCUIT.fullmatch(name)):
        said = named[1]
    if sum(map(len, spans)) > _LONGEST:
        raise InputError(f"a circuit has more than {_LONGEST:,} bits. Keep those of the state.")
    spelled = defaultdict[str, float](float)
    for text, count in zip(counts, as_counts(list(counts.values())).tolist(), strict=True):
        if (key := parse_key(text)) is None:
            raise InputError(f"the outcome {shown(text)} is not a string of bits.")
        registers = ("".join(str(key.value >> bit & 1) for bit in reversed(span)) for span in reversed(spans))
        spelled[" ".join(registers) or text] += count
    label = {} if said is None else {"prepared" if ours and said[0] in "01" else "basis": said}
    others = {key: fact for key, fact in facts.items() if key not in ("basis", "setting", "pauli", "m_idx")}
    return (
        label | {"counts": dict(spelled)} | ({"metadata": others} if others and "m_idx" not in facts else {})
    )
