"""Tell a user's own code from installed libraries, and name code by a hash of what it does."""

import dis
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from os.path import normcase
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = (
    str(_PACKAGE),
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    # Windows also lists the environment's own folder, which may be the user's project.
    *(folder for folder in site.getsitepackages() if folder not in (sys.prefix, sys.exec_prefix)),
)
# These say where code lies or cache something, and not what it does.
_INCIDENTAL = {
    "__doc__",
    "__module__",
    "__firstlineno__",
    "__slotnames__",
    "_abc_impl",
    "__dataclass_fields__",
}


@cache
def release() -> str:
    """Return a hash of ketlearn's source. Unlike the version, it tells two checkouts apart."""
    texts = sorted(path.read_text("utf-8") for path in _PACKAGE.rglob("[!.]*.py"))
    return hashlib.sha256("".join(texts).encode()).hexdigest()


def is_users(module: str | None) -> bool:
    """Say whether a module is a script, a notebook or a Python file that was not installed."""
    if module == "__main__" or module not in sys.modules:
        return True
    names = getattr(sys.modules[module], "__dict__", {})
    return _is_users_file(names.get("__file__")) or _is_users_folder(names.get("__spec__"))


def _is_users_folder(spec: ModuleSpec | None) -> bool:
    """Say whether a package is the user's. It need not have an `__init__.py`."""
    folders = list(getattr(spec, "submodule_search_locations", None) or ())
    return bool(folders) and all(_is_users_file(f"{folder}/__init__.py") for folder in folders)


def _is_users_file(path: object) -> bool:
    if not isinstance(path, str) or not path.endswith(".py") or "site-packages" in path:
        return False
    return not normcase(path).startswith(tuple(normcase(f"{folder}/") for folder in _INSTALLED))


def fingerprint(value: object) -> str:
    """Return a hash of a function, class or object, which is the same in every process.

    It follows the user's own code into its defaults, closures, globals and helpers. An installed library
    counts by its version and the file that defines the part used. Comments and line numbers do not count.

    >>> fingerprint(lambda x: x + 1) == fingerprint(lambda x: x + 2)
    False
    """
    return _hash(value, ())


def _hash(value: object, within: tuple[int, ...]) -> str:
    """`within` holds the sets whose member this is: a member may refer to its set."""
    digest, seen, stack = hashlib.sha256(), dict[int, tuple[int, object]](), [value]
    while stack:
        item = stack.pop()
        if item is None or type(item) in (bool, int, float, complex, str, type(...)):
            digest.update(f"{item!a},".encode())
        elif type(item) is bytes:
            digest.update(hashlib.sha256(item).digest())
        elif id(item) in seen:
            digest.update(f"@{seen[id(item)][0]},".encode())
        else:
            if type(item) not in (tuple, frozenset):  # whether equal constants are one object is chance
                seen[id(item)] = len(seen), item
            if not isinstance(item, set | frozenset):
                parts = list(_parts(item))
            else:  # the order of a set differs between processes
                parts = sorted(
                    _hash(member, (*within, id(item))) for member in item if id(item) not in within
                )
            digest.update(f"{type(item).__name__}:{len(parts)},".encode())
            stack.extend(parts)
    return digest.hexdigest()


def _parts(item: Any) -> Iterator[Any]:
    if type(item) in (tuple, list):
        yield from item
    elif type(item) is dict:
        yield from item.items()
    elif isinstance(item, np.ndarray) and not item.dtype.hasobject:
        yield from (str(item.dtype), item.shape, item.tobytes())
    elif isinstance(item, CodeType):
        yield from (item.co_code, item.co_consts, item.co_names, item.co_varnames, item.co_exceptiontable)
    elif isinstance(item, ModuleType):
        own = {name: part for name, part in vars(item).items() if not name.startswith("__")}
        yield own if is_users(item.__name__) else _library(item.__name__)
    elif isinstance(item, FunctionType):
        yield from _function(item)
    elif isinstance(item, type):
        own = {name: part for name, part in vars(item).items() if name not in _INCIDENTAL}
        library = not is_users(item.__module__)
        yield from (_library(item.__module__), item.__qualname__) if library else (item.__bases__, own)
    elif isinstance(item, property):
        yield from (item.fget, item.fset)
    elif isinstance(item, cached_property):
        yield item.func
    elif isinstance(item, staticmethod | classmethod):
        yield item.__func__
    elif "__wrapped__" in getattr(item, "__dict__", ()):  # cached or compiled
        yield item.__wrapped__
    else:
        yield from _state(item)


def _function(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            yield None
    if not is_users(home := function.__globals__.get("__name__")):
        yield from (_library(home), function.__code__)  # a wrapper's `__module__` may be the user's script
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    codes = [function.__code__]
    for code in codes:
        codes.extend(constant for constant in code.co_consts if isinstance(constant, CodeType))
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield function.__globals__.get(step.argval)
            elif step.opname == "IMPORT_NAME":
                yield from _imported(step.argval, function.__globals__.get("__package__"))


def _imported(name: str, package: str | None) -> Iterator[Any]:
    """Yield a module of the user's that a function imports only when it runs."""
    top = name.partition(".")[0]
    with suppress(Exception):  # the function may expect the import to fail
        for root in filter(None, (top, (package or "").partition(".")[0])):
            if (spec := find_spec(root)) and (_is_users_file(spec.origin) or _is_users_folder(spec)):
                for folder in spec.submodule_search_locations or ():
                    yield from (file.read_bytes() for file in sorted(Path(folder).rglob("*.py")))
                if root == top:
                    yield import_module(name)


def _state(item: Any) -> Iterator[Any]:
    """Yield what an object would be rebuilt from. One that cannot be, such as a lock, counts by its type."""
    yield type(item)
    if type(item).__module__ == "torch" and hasattr(item, "detach"):  # its pickle holds an address
        yield item.detach().cpu().numpy()
        return
    try:
        recipe = item.__reduce_ex__(4)
    except Exception:
        recipe = [dict(item)] if isinstance(item, Mapping) else [getattr(item, "__name__", None)]
    yield from (list(part) if isinstance(part, Iterator) else part for part in recipe)


@cache
def _library(module: str) -> str:
    path, source = Path(getattr(sys.modules.get(module), "__file__", None) or ""), b""
    if path.suffix == ".py" and path.is_file():  # a user's own package is often installed again, unnumbered
        source = path.read_bytes()
    version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")
    return f"{module} {version} {hashlib.sha256(source).hexdigest()}"
