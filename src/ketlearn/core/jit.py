"""The one policy for compiled kernels.

Kernels are serial, cached on disk, and release the GIL, so that threads can run them side by side.
`parallel=True` is never used: it kills forked children under OpenMP.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import Linkage
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets them vectorise. Infinities and NaNs keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a function on its first call. It takes arrays and validates nothing.

    A kernel may call a kernel of another module that was imported by name (`from module import name`).
    """
    # No kernel is passed as a C function, and that wrapper takes a tenth of the time to compile.
    compiled = numba.njit(
        nogil=True, error_model="numpy", fastmath=_FAST_MATH, no_cfunc_wrapper=True, pipeline_class=_Compiler
    )(function)
    if numba.config.DISABLE_JIT:
        return function
    try:
        compiled.enable_caching()
    except RuntimeError:  # neither the package's folder nor the user's cache folder can be written
        Compiles.kept = False
    else:
        _expire_with_imports(compiled, function)
        compiled._cache._guard_against_spurious_io_errors = lambda: suppress(OSError)  # such as a full disk
    return cast(Function, compiled)


class Compiles(event.Listener):  # type: ignore[misc]
    """Counts the kernels that are being compiled. Loading one from the cache does not count."""

    active = 0
    kept = True  # whether there is a folder to keep them in

    def on_start(self, _: object) -> None:
        self.active += 1

    def on_end(self, _: object) -> None:
        self.active -= 1


def watch_compiles() -> AbstractContextManager[Compiles]:
    """Return a context within which compiles are counted."""
    return cast(AbstractContextManager[Compiles], event.install_listener("numba:compile", Compiles()))


class _SelfContained(JITCodeLibrary):  # type: ignore[misc]
    """Machine code that calls only its own copies of other kernels, so that it rounds alike in every run.

    Numba copies each callee into its caller and optimises it again, which may reorder its sums. The copy is
    a weak symbol, and gives way to any that the process already holds: to the original in the run that
    compiles both, but not in a run that loads only the caller from the cache.
    """

    def _finalize_specific(self) -> None:
        copies = [each for each in self._final_module.functions if each.linkage == Linkage.linkonce_odr]
        for each in copies:
            each.linkage = Linkage.internal
        super()._finalize_specific()  # emits the machine code
        for each in copies:  # a later caller that reaches one by several paths needs only one copy
            each.linkage = Linkage.linkonce_odr


class _Compiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _SelfContained(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def _expire_with_imports(compiled: Any, function: Callable[..., Any]) -> None:
    # Numba stamps a cache with the kernel's own file only, and would run a stale copy of a callee
    # that changed in another file.
    imported = [
        value._cache._cache_file._source_stamp
        for value in function.__globals__.values()
        if isinstance(value, type(compiled)) and value.__module__ != function.__module__
    ]
    index = compiled._cache._cache_file
    index._source_stamp = (index._source_stamp, *imported)
