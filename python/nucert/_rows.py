"""Turns what users pass into what _core takes. Values are judged there; types are judged here."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsFloat, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from . import _core


class Tensor(Protocol):
    """A NumPy array, or any CPU tensor that offers DLPack."""

    def __dlpack_device__(self) -> Any: ...


Row = Sequence[float] | Tensor
Rows = Sequence[Row] | Tensor
Input = Literal["logits", "probs"]
Scan = Literal["id", "rank"]

_INT64 = 2**63 - 1
_NATIVE = (np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.float16))


class BFloat16Bits(np.ndarray[Any, Any]):
    """Marks a uint16 array as the bits of bfloat16 values, through indexing and iteration."""


def as_array(value: object, name: str) -> NDArray[Any]:
    """View a tensor without a copy, or convert a list."""
    if isinstance(value, np.ndarray):
        if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array; fill it with -inf, or 0 for probs")
        if value.dtype.kind == "V" and value.dtype.name == "bfloat16":
            bits = np.dtype(np.uint16).newbyteorder(value.dtype.byteorder)
            return value.view(bits).view(BFloat16Bits)
        return value
    if hasattr(value, "__dlpack_device__"):
        return _view_tensor(value, name)
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must hold only numbers, but holds lists") from None
    except (RuntimeError, TypeError) as error:
        raise TypeError(f"{name} cannot be read as numbers: {error}") from None
    return as_array(array, name)


def _view_tensor(tensor: Any, name: str) -> NDArray[Any]:
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    if hasattr(tensor, "resolve_neg"):  # PyTorch may negate lazily, and DLPack cannot say so.
        tensor = tensor.resolve_neg()
    try:
        array, is_bfloat16 = _core.view(tensor)
        if not isinstance(array, np.ndarray) or array.dtype.kind == "O":
            raise TypeError
    except (TypeError, ValueError, RuntimeError, BufferError):
        device = getattr(tensor, "device", "cpu")
        if "cpu" in str(device).lower():
            raise TypeError(
                f"{name} must be a dense tensor of a type that NumPy has, or bfloat16"
            ) from None
        raise ValueError(f"{name} is on the device {device}; move it to the CPU") from None
    return array.view(BFloat16Bits) if is_bfloat16 else array


def as_rows(value: object, name: str, dimensions: int) -> NDArray[Any]:
    """An array whose rows are contiguous, of a type that _core reads."""
    if type(value) is np.ndarray and value.dtype in _NATIVE and value.ndim == dimensions:
        flags = value.flags
        if flags.c_contiguous and flags.aligned and value.size > 1:
            return value
    array = as_array(value, name)
    if array.ndim == 0:
        raise TypeError(f"{name} must be a list, an array or a tensor, not {type(value).__name__}")
    if array.ndim != dimensions:
        raise ValueError(f"{name} must be {dimensions}-dimensional, but has shape {array.shape}")
    dtype = array.dtype
    if dtype.kind == "O":
        numbers = [as_real(item, f"{name}: token {at}") for at, item in enumerate(array.flat)]
        array = np.reshape(numbers, array.shape)
    elif dtype.kind in "iu" and not isinstance(array, BFloat16Bits):
        array = array.astype(np.float64)
    elif dtype.char not in "defH":
        raise TypeError(f"{name} must hold integers or floats of up to 64 bits, not {dtype}")
    if array.strides[-1] != array.itemsize or not (array.flags.aligned and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return array


def as_values(array: NDArray[Any]) -> NDArray[Any]:
    """The numbers in an array from as_rows, for use outside _core."""
    if isinstance(array, BFloat16Bits):  # It is the upper half of a float32.
        return (np.asarray(array, np.uint32) << 16).view(np.float32)
    return array


def as_real(value: object, name: str) -> float:
    if type(value) is float:
        return value
    if isinstance(value, str | bytes | complex | np.complexfloating) or not isinstance(
        value, SupportsFloat
    ):
        raise TypeError(f"{name} must be a real number, not {type(value).__name__}")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float") from None
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{name} must be one real number, not {value!r:.60}") from None


def as_integer(value: SupportsIndex, name: str) -> int:
    """Beyond 64 bits, the nearest value within them means the same to every caller."""
    try:
        return max(-_INT64, min(operator.index(value), _INT64))
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
