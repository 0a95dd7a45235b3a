"""The kinds of array in which a user's function may be given its rows."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

DTYPES = {"f64": "float64", "f32": "float32", "bf16": "bfloat16", "f16": "float16"}


def dtype_name(dtype: object) -> str:
    """The protocol's name for "f32", "float32", numpy.float32, torch.float32 and the like."""
    text = getattr(dtype, "__name__", str(dtype)).rpartition(".")[2]
    for short, long in DTYPES.items():
        if text in (short, long) or (short, text) == ("f64", "float"):
            return short
    raise ValueError(f"dtype must be one of {', '.join(DTYPES)}, but is {dtype!r}")


def dtype_of(value: Any) -> str | None:
    """The type of an array of floats, or of a list of such rows. A plain number does not say."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    try:
        return dtype_name(value.dtype)
    except (AttributeError, ValueError):
        return None


def to_numpy(value: Any) -> NDArray[Any]:
    """What a function returned, from any device. Floats are widened to float64."""
    if isinstance(value, list | tuple | set | frozenset):
        # NumPy would ask each tensor in a list for its memory, which only a CPU's can give.
        plain = all(issubclass(kind, int | float | np.generic) for kind in set(map(type, value)))
        value = list(value if plain else map(to_numpy, value))
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        # It is copied, since a sampler may write its next answer to the same memory.
        return np.asarray(value.double() if value.is_floating_point() else value).copy()
    if (mlx := sys.modules.get("mlx.core")) and isinstance(value, mlx.array):
        # NumPy cannot read MLX's bfloat16.
        value = value.astype(mlx.float32) if value.dtype == mlx.bfloat16 else value
    array = np.asarray(value)
    return array.astype(np.float64) if array.dtype.kind in "fV" else array


class NumPyArrays:
    name = "numpy"
    usual_dtype = "f64"
    chance = "numpy"  # Whose generator it has, or "key".
    has_views = True

    def make(self, values: NDArray[Any], dtype: str) -> Any:
        """A new array of that dtype, which may also be "int64"."""
        if dtype == "bf16":
            import ml_dtypes  # noqa: F401 (it teaches NumPy the name)
        return values.astype(DTYPES.get(dtype, dtype), order="C")

    def snapshot(self, array: Any) -> object:
        """Equal before and after only if the array is unchanged, NaNs included."""
        return array.shape, array.tobytes()

    def copy(self, array: Any) -> Any:
        """An equal array, which a sampler may change without changing this one."""
        return array.copy()

    def is_spent(self, array: Any) -> bool:
        """Whether a sampler that was given a copy has taken the array's memory."""
        return False

    def generator(self, seed: int) -> Any:
        return np.random.default_rng(seed)

    def generators(self, seeds: Sequence[int]) -> Any:
        return [self.generator(seed) if seed >= 0 else None for seed in seeds]


class Lists(NumPyArrays):
    name = "list"
    has_views = False

    def make(self, values: NDArray[Any], dtype: str) -> Any:
        return values.tolist()

    def snapshot(self, array: Any) -> object:
        return self.copy(array)  # A list takes an object to equal itself, even a NaN.

    def copy(self, array: Any) -> Any:
        return [list(row) for row in array] if array and type(array[0]) is list else list(array)


class TorchTensors(NumPyArrays):
    name = "torch"
    usual_dtype = "f32"
    chance = "torch"

    def __init__(self, device: object) -> None:
        import torch

        self._torch = torch
        try:
            self._device = torch.zeros(1, device=device or "cpu").device
        except (RuntimeError, AssertionError, TypeError) as error:
            raise ValueError(f"the device {device!r} cannot be used: {error}") from None

    def make(self, values: NDArray[Any], dtype: str) -> Any:
        # NumPy converts a small array sooner than PyTorch does, and a case needs a dozen arrays.
        tensor = self._torch.from_numpy(super().make(values, "f32" if dtype == "bf16" else dtype))
        tensor = tensor.bfloat16() if dtype == "bf16" else tensor
        return tensor if self._device.type == "cpu" else tensor.to(self._device)

    def snapshot(self, array: Any) -> object:
        bits = array.view(self._torch.int16) if array.dtype == self._torch.bfloat16 else array
        return array.shape, bits.numpy(force=True).tobytes()

    def copy(self, array: Any) -> Any:
        return array.clone()

    def generator(self, seed: int) -> Any:
        return self._torch.Generator(self._device).manual_seed(seed)


class JaxArrays(NumPyArrays):
    name = "jax"
    usual_dtype = "f32"
    chance = "key"
    has_views = False

    def __init__(self, device: object) -> None:
        import jax

        self._jax = jax
        try:
            platform, _, index = str(device or "").partition(":")
            self._device = jax.devices(platform or None)[int(index or 0)]
        except (RuntimeError, IndexError) as error:
            raise ValueError(f"the device {device!r} cannot be used: {error}") from None
        self._key = jax.jit(jax.random.key)
        self._keys = jax.jit(jax.vmap(jax.random.key))

    def make(self, values: NDArray[Any], dtype: str) -> Any:
        if dtype == "f64" and not self._jax.config.jax_enable_x64:
            raise ValueError("JAX has no float64 unless jax_enable_x64 is set")
        if dtype == "int64":  # JAX would wrap a vast top_k around.
            values, dtype = values.clip(-(2**31), 2**31 - 1), "int32"
        return self._jax.device_put(super().make(values, dtype), self._device)

    def snapshot(self, array: Any) -> object:
        return None  # Its arrays cannot change.

    def copy(self, array: Any) -> Any:
        return array

    def is_spent(self, array: Any) -> bool:
        return bool(array.is_deleted())  # It was donated to a jitted function.

    def generator(self, seed: int) -> Any:
        return self._key(seed)

    def generators(self, seeds: Sequence[int]) -> Any:
        return self._keys(np.array(_each_with_a_seed(seeds), np.int32))


class MlxArrays(NumPyArrays):
    name = "mlx"
    usual_dtype = "f32"
    chance = "key"
    has_views = False

    def __init__(self) -> None:
        import mlx.core

        self._mlx = mlx.core

    def make(self, values: NDArray[Any], dtype: str) -> Any:
        return self._mlx.array(values, dtype=getattr(self._mlx, DTYPES.get(dtype, dtype)))

    def snapshot(self, array: Any) -> object:
        return super().snapshot(to_numpy(array))

    def copy(self, array: Any) -> Any:
        return self._mlx.array(array)

    def generator(self, seed: int) -> Any:
        return self._mlx.random.key(seed)

    def generators(self, seeds: Sequence[int]) -> Any:
        return self._mlx.stack(super().generators(_each_with_a_seed(seeds)))


def _each_with_a_seed(seeds: Sequence[int]) -> list[int]:
    """An array of keys has no place for None, so a row without a seed gets an arbitrary key."""
    return [seed if seed >= 0 else random.getrandbits(31) for seed in seeds]


def arrays_named(name: str, device: object) -> NumPyArrays:
    if name in ("torch", "jax"):
        return TorchTensors(device) if name == "torch" else JaxArrays(device)
    if name not in (kinds := {"numpy": NumPyArrays, "list": Lists, "mlx": MlxArrays}):
        raise ValueError(f"arrays must be one of numpy, list, torch, jax, mlx, but is {name!r}")
    if device is not None:
        raise ValueError("only arrays='torch' and arrays='jax' have a device")
    return kinds[name]()


def check_device(arrays: NumPyArrays) -> None:
    """Raises RuntimeError if a device fails every call, as CUDA does after a device-side assert."""
    to_numpy(arrays.make(np.zeros(1), "f32"))
    # A sampler may also move its rows there itself.
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()


def seed_globals(seed: int) -> None:
    """For a sampler that takes no generator."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
    if mlx := sys.modules.get("mlx.core"):
        mlx.random.seed(seed)


@contextmanager
def globals_restored() -> Iterator[None]:
    """Leaves the global generators as it found them."""
    torch = sys.modules.get("torch")
    pairs: list[Any] = [
        (random.getstate, random.setstate),
        (np.random.get_state, np.random.set_state),
    ]
    if torch:
        pairs.append((torch.get_rng_state, torch.set_rng_state))
        if torch.cuda.is_initialized():
            pairs.append((torch.cuda.get_rng_state_all, torch.cuda.set_rng_state_all))
    states = [get() for get, _ in pairs]
    try:
        yield
    finally:
        for (_, restore), state in zip(pairs, states, strict=True):
            with suppress(RuntimeError):  # A device that is lost must not take the verdict with it.
                restore(state)
