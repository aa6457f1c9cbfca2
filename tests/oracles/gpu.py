"""CPU torch, made to refuse what only a GPU would, and to record what crosses to and from the host."""

from contextlib import contextmanager

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_SINGLE = (torch.float32, torch.complex64, torch.float16, torch.bfloat16)
_PRODUCTS = ("matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "einsum", "dot", "vdot")
_READS = ("cpu", "item", "__float__", "__int__", "__index__", "__bool__", "__complex__")
_SIZED_BY_DATA = ("nonzero", "unique", "masked_select", "bincount")


class GpuError(Exception):  # not a TypeError, which an operator would swallow
    pass


def _leaves(value):
    if isinstance(value, dict):
        value = list(value.values())
    return [leaf for part in value for leaf in _leaves(part)] if isinstance(value, list | tuple) else [value]


def _waits(name, given):
    """Reads wait, as do uploads, results whose size depends on data, and factorisations, for their status."""
    tensors = [value for value in given if isinstance(value, torch.Tensor) and not hasattr(value, "fetched")]
    masked = name == "__getitem__" and any(tensor.dtype == torch.bool for tensor in tensors[1:])
    reads = bool(tensors) and (name in _READS + _SIZED_BY_DATA or name.startswith("linalg_"))
    return masked or reads or any(isinstance(value, np.ndarray) for value in given)


class Strict(TorchFunctionMode):
    """Every tensor counts as the GPU's, except those that `.cpu()` returns.

    `waits` names each call at which the host would wait for the GPU. `touched` is the bytes of all results.
    """

    def __init__(self):
        super().__init__()
        self.uploads, self.downloads, self.waits, self.calls, self.touched = [], [], [], 0, 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs, self.calls = func.__name__, kwargs or {}, self.calls + 1
        given = _leaves([args, kwargs])
        if _waits(name, given):
            self.waits.append(name)
        if name == "cpu":
            self.downloads.append(args[0].numel())
            copy = args[0].clone()
            copy.fetched = True
            return copy
        if name in ("numpy", "__array__", "tolist", "__iter__") and not hasattr(args[0], "fetched"):
            raise GpuError(f"{name} of a tensor on the device")
        if arrays := [value for value in given if isinstance(value, np.ndarray)]:
            if name != "asarray":
                raise GpuError(f"{name} mixes the host and the device")
            self.uploads.append(arrays[0].size)
        result = func(*args, **kwargs)
        if isinstance(result, torch.Tensor) and not result._is_view():
            self.touched += result.nbytes
        for tensor in _leaves([given, result]):
            if not isinstance(tensor, torch.Tensor):
                continue
            if tensor.is_meta:
                raise GpuError(f"{name} uses the default device")
            if tensor.ndim > 25:
                raise GpuError(f"{name} has more than 25 dimensions")
            if tensor.dtype in _SINGLE:
                raise GpuError(f"{name} is in single precision, where TF32 may apply")
            if name in _PRODUCTS and not (tensor.is_floating_point() or tensor.is_complex()):
                raise GpuError(f"{name} of integers")
        return result


@contextmanager
def strict():
    with torch.device("meta"), Strict() as mode:
        yield mode
