"""Saved results of every kind, with one array or setting made inconsistent."""

import io
import json
from functools import cache, reduce
from operator import getitem
from pathlib import Path

import numpy as np

from fuzz.targets import Target, on_disk
from ketlearn import loader, process, recommend, state
from ketlearn.loader import images

FILES = sorted((Path(__file__).resolve().parents[1] / "tests" / "saved").glob("*/*.npz"))
ARRAY_EDITS = {
    "shorter": lambda array: np.atleast_1d(array)[:-1],
    "narrower": lambda array: np.atleast_1d(array)[..., :-1],
    "longer": lambda array: np.concatenate([np.atleast_1d(array)] * 2),
    "empty": lambda array: np.atleast_1d(array)[:0],
    "nested": lambda array: array[None],
    "text": lambda array: array.astype(str),
    "large": lambda array: np.full(array.shape, 2**31 - 1),
    "negative": lambda array: np.full(array.shape, -(10**6)),
    "nan": lambda array: np.full(array.shape, np.nan),
}
SETTINGS = [None, -1, 0, 3, 10**12, 0.5, float("nan"), "text", [], {}]


@cache
def parts(path):
    with np.load(path) as members:
        return dict(members)


def edits(path):
    """List every edit of a file: the name of an array or the keys of a setting, and what to do with it."""

    def leaves(value, keys):
        yield keys
        children = (
            value.items() if isinstance(value, dict) else enumerate(value[:2]) if type(value) is list else ()
        )
        for key, child in children:
            yield from leaves(child, (*keys, key))

    settings = json.loads(str(parts(path)["ketlearn"]))["settings"]
    return [(name, how) for name in parts(path) if name != "ketlearn" for how in ARRAY_EDITS] + [
        (keys, value) for keys in leaves(settings, ("settings",)) for value in SETTINGS
    ]


def edited(path, where, what):
    """Return the bytes of a file after one of its `edits`."""
    arrays = dict(parts(path))
    header = json.loads(str(arrays["ketlearn"]))
    if isinstance(where, str):
        arrays[where] = ARRAY_EDITS[what](arrays[where])
    else:
        reduce(getitem, where[:-1], header)[where[-1]] = what
    stream = io.BytesIO()
    np.savez(stream, **arrays | {"ketlearn": json.dumps(header)})
    return stream.getvalue()


def opened(path, data):
    """Open bytes as the kind of file that a path has."""
    jobs = {"gate": process, "images": images, "loader": loader, "recommender": recommend}
    return jobs.get(path.stem.split("-")[0], state).load(on_disk(data))


def use(saved):
    """Run the kernels that trust what was loaded."""
    if isinstance(saved, recommend.Model):
        user, item = saved.ratings.users[-1], saved.ratings.items[-1]
        saved.top_all(3), saved.predict(user, item), saved.add("new", item, 1), saved.top("new", 3)
    elif isinstance(saved, loader.Model):
        saved.sample(5, 0), saved.to_qasm()
    elif isinstance(saved, images.ImageModel):
        saved.draw(saved.classes[0], 1), saved.draw(saved.classes[-1], 1, generator="classical")
    elif isinstance(saved, state.Tracker):
        saved.update("Z" * saved.qubits, {"0" * saved.qubits: 5}, time=saved.time), saved.rho
    elif isinstance(saved, state.Fit):
        _ = saved.purity, saved.expected
    elif isinstance(saved, process.GateTracker):
        saved.update("0" * saved.qubits, "Z" * saved.qubits, "0" * saved.qubits, time=saved.time), saved.choi
    elif isinstance(saved, process.Gate):
        _ = saved.unitarity, saved.ptm
    elif isinstance(saved, state.Chain):
        _ = saved.purity, saved.tensors
    else:
        saved.update(np.eye(2**saved.qubits) / 2, 0.5), saved.rho


def _structure(data):
    """Take bytes as a choice of a file and of an edit."""
    path = FILES[sum(data[:1]) % len(FILES)]
    choices = edits(path)
    use(opened(path, edited(path, *choices[int.from_bytes(data[1:3]) % len(choices)])))


TARGETS = {
    "archive": Target(lambda data: state.load(on_disk(data)), [FILES[0].read_bytes()]),
    "saved": Target(_structure, [bytes([k, 0, 0]) for k in range(len(FILES))]),
}
