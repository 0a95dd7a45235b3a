"""Takes one array out of a .npz or torch.save file. archive.cpp compiles this in and runs it.

The arguments are the descriptors of the archive and of the result, and the name that is wanted.
The result is a .npy or .safetensors file. The last line on standard error is the name of the
array, or with exit code 2 the reason for a refusal. A .npz file needs only Python's own library.
"""

from __future__ import annotations

import json
import re
import resource
import shutil
import struct
import sys
import time
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, TypeVar

MOST_BYTES = 1 << 30
MOST_ITEMS = 100_000
MOST_DEPTH = 32
MOST_CPU_SECONDS = 60
# Before this, a file can corrupt memory even with weights_only=True (CVE-2026-24747).
OLDEST_TORCH = (2, 10)
TYPES = {"float64": "F64", "float32": "F32", "float16": "F16", "bfloat16": "BF16"}

T = TypeVar("T")


class Refusal(Exception):
    pass


def choose(arrays: Mapping[str, T], wanted: str) -> tuple[str, T]:
    if not arrays:
        raise Refusal("there is no tensor")
    if not wanted and len(arrays) == 1:
        (wanted,) = arrays
    if wanted in arrays:
        return wanted, arrays[wanted]
    names = [name[:80] for name in arrays]
    listed = ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")
    problem = f"there is no tensor {wanted}" if wanted else "there are several tensors"
    raise Refusal(f"{problem}; choose with --tensor NAME from: {listed}")


def require_modest(members: list[zipfile.ZipInfo]) -> None:
    """A member is never unpacked past its stated size, so this is enough to stop a zip bomb."""
    require_room(sum(member.file_size for member in members))
    for member in members:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refusal("it is compressed by a method that neither NumPy nor PyTorch uses")


def require_room(size: int) -> None:
    if size > MOST_BYTES:
        raise Refusal(f"it unpacks to {size} bytes, and the limit is 1 GiB; save the rows as .npy")


def from_npz(archive: zipfile.ZipFile, result: BinaryIO, wanted: str) -> str:
    arrays = {
        member.filename[: -len(".npy")]: member
        for member in archive.infolist()
        if member.filename.endswith(".npy")
    }
    if not arrays:
        raise Refusal("this zip archive holds no array, as np.savez or torch.save would write")
    name, member = choose(arrays, wanted)
    require_modest([member])
    with archive.open(member) as array:
        if not array.peek(6).startswith(b"\x93NUMPY"):  # type: ignore[attr-defined]
            raise Refusal(f"{member.filename} does not start as a .npy file does")
        shutil.copyfileobj(array, result)
    return name


def safe_torch() -> Any:
    advice = "Name another Python in NUCERT_PYTHON, or save the rows as .npy or .safetensors"
    try:
        import torch
    except ImportError as error:
        raise Refusal(
            f"a torch.save file needs PyTorch, which {sys.executable} lacks ({error}). {advice}"
        ) from None
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < OLDEST_TORCH:
        raise Refusal(
            f"PyTorch {torch.__version__} may run code from a file that it loads, so "
            f"{OLDEST_TORCH[0]}.{OLDEST_TORCH[1]} or later is needed. {advice}"
        )
    return torch


def limit_resources() -> None:
    """A pickle of a few bytes can ask for any amount of memory or time."""
    with open("/proc/self/statm") as sizes:
        mapped = int(sizes.read().split()[0]) * resource.getpagesize()
    for kind, most in [
        (resource.RLIMIT_AS, mapped + 4 * MOST_BYTES),
        (resource.RLIMIT_CPU, int(time.process_time()) + MOST_CPU_SECONDS),
    ]:
        given, ceiling = resource.getrlimit(kind)
        if given == resource.RLIM_INFINITY or given > most:
            resource.setrlimit(kind, (most, ceiling))


def items(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Everything in nested dicts and lists, with names such as scores.0."""
    if len(path) > MOST_DEPTH:
        raise Refusal(f"it is nested deeper than the limit of {MOST_DEPTH} levels")
    yield ".".join(path), value
    if isinstance(value, (dict, list, tuple)):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            # A list of a million token IDs is no reason to refuse the logits beside it.
            if not isinstance(inner, (int, float, str)):
                yield from items(inner, (*path, str(key)[:200]))


def from_torch(file: BinaryIO, result: BinaryIO, wanted: str) -> str:
    torch = safe_torch()
    torch.set_num_threads(1)
    limit_resources()
    file.seek(0)
    try:
        saved = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
        # PyTorch's own message advises weights_only=False.
        if "weights_only" not in str(error):
            raise
        needed = re.search(r"GLOBAL ([\w.]+)", str(error))
        raise Refusal(
            f"PyTorch cannot load it{f', with its {needed[1]},' if needed else ''} without "
            "running code from it. Save only tensors, in plain dicts or lists"
        ) from None

    tensors = {}
    for count, (name, value) in enumerate(items(saved)):
        if count == MOST_ITEMS:
            raise Refusal(f"it holds more than the limit of {MOST_ITEMS} items")
        if isinstance(value, torch.Tensor):
            if name in tensors:
                raise Refusal(f"two tensors have the name {name}")
            tensors[name] = value
    if wanted and "" in tensors:
        raise Refusal("its one tensor has no name, so leave out --tensor")
    name, tensor = choose(tensors, wanted)

    dtype = str(tensor.dtype).rpartition(".")[2]
    if dtype not in TYPES:
        raise Refusal(f"the tensor's type is {dtype}, not one of {', '.join(TYPES)}")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
        raise Refusal("the tensor is not dense, or has no values")
    size = tensor.numel() * tensor.element_size()
    require_room(size)  # An expanded tensor is larger than its file.
    entry = {"dtype": TYPES[dtype], "shape": list(tensor.shape), "data_offsets": [0, size]}
    header = json.dumps({name: entry}).encode()
    result.write(struct.pack("<Q", len(header)) + header)
    if size > 0:
        dense = torch.empty(size, dtype=torch.uint8)
        dense.view(tensor.dtype).view(tensor.shape).copy_(tensor.detach())
        result.write(dense.numpy().data)
    return name


def unpack(file: BinaryIO, result: BinaryIO, wanted: str) -> str:
    file.seek(0)
    if file.read(2) != b"PK":  # The format of torch.save before PyTorch 1.6.
        return from_torch(file, result, wanted)
    archive = zipfile.ZipFile(file)
    if not any(name.endswith("/data.pkl") for name in archive.namelist()):
        return from_npz(archive, result, wanted)
    require_modest(archive.infolist())
    return from_torch(file, result, wanted)


def main() -> int:
    warnings.simplefilter("ignore")
    try:
        with open(int(sys.argv[1]), "rb") as file, open(int(sys.argv[2]), "wb") as result:
            code, last_line = 0, unpack(file, result, sys.argv[3])
    except Refusal as refusal:
        code, last_line = 2, str(refusal)
    except Exception as error:  # Damage shows as an error of almost any type.
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
        code, last_line = 2, f"it cannot be unpacked, and may be truncated or corrupt ({reason})"
    print("\n" + last_line.replace("\n", " "), file=sys.stderr)
    return code


if __name__ == "__main__":
    sys.exit(main())
