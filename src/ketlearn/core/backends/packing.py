"""A function on its way to a worker, and an error on its way back."""

import io
import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import cloudpickle

from ketlearn.core.blas import one_thread
from ketlearn.core.errors import InputError
from ketlearn.core.fingerprints import is_users

KEEP_DYING = "The workers keep dying, perhaps for want of memory. Use fewer workers, or a smaller size."


def pack(function: Callable[[Any], Any]) -> bytes:
    """Pickle the user's own modules whole. A worker may not have them, or may hold an older import."""
    known = cloudpickle.list_registry_pickle_by_value()
    names = [name for name in list(sys.modules) if name not in known and is_users(name)]
    modules = [sys.modules[name] for name in names if getattr(sys.modules[name], "__name__", None) == name]
    try:
        with ExitStack() as stack:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            _Pickler(stream := io.BytesIO()).dump(function)
            return stream.getvalue()
    except (pickle.PicklingError, TypeError, ValueError) as error:
        raise InputError(
            f"The work cannot be sent to other processes: {error}. Make that object inside the function that "
            "uses it, or use one worker."
        ) from None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # A cached function would go by its name alone, which a worker cannot look up in a user's script.
        if isinstance(value, type(_unpack)) and is_users(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


_unpack = lru_cache(maxsize=1)(pickle.loads)


def call(function: bytes, place: int, task: Any) -> tuple[int, Any]:
    """Apply a packed function to a task, in a worker."""
    with one_thread():
        try:
            return place, _unpack(function)(task)
        except Exception as error:
            if _travels(error):
                raise
            told = traceback.format_exc()
    raise RuntimeError(told)  # the error itself would break the worker, and pass for a lack of memory


def _travels(error: Exception) -> bool:
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return False
    return True
