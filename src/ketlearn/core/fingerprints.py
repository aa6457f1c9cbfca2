"""Tell a user's own code from installed libraries, and name code by a hash of what it does."""

import dis
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from os.path import normcase
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, ClassVar

from joblib.hashing import NumpyHasher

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
    *("__doc__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl", "__dataclass_fields__"),
    *("__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__", "__warningregistry__"),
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
    return str(_Hasher().hash(value))


class _Hasher(NumpyHasher):  # type: ignore[misc]
    """The pickler behind `joblib.hash`, for which code is its content, and not only its name."""

    # Importing dill, as Qiskit does, adds to the table that joblib copies.
    dispatch: ClassVar[dict[type, Any]] = {
        kind: save for kind, save in NumpyHasher.dispatch.items() if not save.__module__.startswith("dill")
    }

    def reducer_override(self, item: Any) -> Any:
        parts = _parts(item)
        return NotImplemented if parts is None else (list, (), None, iter([type(item).__name__, *parts]))


def _parts(item: Any) -> Iterable[Any] | None:
    """Return what stands for an item in the hash, or None if its pickle will do."""
    if isinstance(item, CodeType):
        return item.co_code, item.co_names, item.co_exceptiontable, *item.co_consts
    if isinstance(item, FunctionType):
        return _function(item)
    if isinstance(item, ModuleType | type):
        home = item.__name__ if isinstance(item, ModuleType) else item.__module__
        if not is_users(home):
            return None if item is list else (_library(home), item.__name__)
        own = [pair for pair in vars(item).items() if pair[0] not in _INCIDENTAL]
        return getattr(item, "__bases__", ()), own
    if type(item) in (dict, set, frozenset):  # the order of a set differs between processes
        return item.items() if isinstance(item, dict) else sorted(item, key=repr)
    if isinstance(item, property | cached_property | staticmethod | classmethod):
        return [getattr(item, name, None) for name in ("fget", "fset", "func", "__func__")]
    if "__wrapped__" in getattr(item, "__dict__", ()):  # cached or compiled
        return [item.__wrapped__]
    if type(item).__module__ == "torch" and hasattr(item, "detach"):  # its pickle holds an address
        return [item.detach().cpu().numpy()]
    try:
        return None if type(item) in _Hasher.dispatch or item.__reduce_ex__(4) else []
    except Exception:  # such as a lock, which then counts by its type
        return item.items() if isinstance(item, Mapping) else []


def _function(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents
    yield function.__code__
    if not is_users(home := function.__globals__.get("__name__")):  # `__module__` may be what it wraps
        yield _library(home)
        return
    yield from (function.__defaults__, function.__kwdefaults__, vars(function))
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


@cache
def _library(module: str) -> str:
    path, source = Path(getattr(sys.modules.get(module), "__file__", None) or ""), b""
    if path.suffix == ".py" and path.is_file():  # a user's own package is often installed again, unnumbered
        source = path.read_bytes()
    version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")
    return f"{module} {version} {hashlib.sha256(source).hexdigest()}"
