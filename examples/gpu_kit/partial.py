"""Runs a module on the few files of vLLM and FlashInfer that the kit holds.

Arguments: the module, and its own.

Whole, they need a newer PyTorch than the host's, and far more room than the kit has. So a name from
any other of their files is a placeholder. It can be imported, and raises if it is used.
"""

import importlib
import runpy
import sys
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from logging import getLogger
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

PACKAGES = Path(__file__).with_name("packages")


def multiprocessors(device: int | None = None) -> int:
    import torch

    if not torch.cuda.is_available():
        return 132  # A rehearsal compiles for an H100.
    return int(torch.cuda.get_device_properties(device).multi_processor_count)


def flashinfer_library() -> Any:
    return importlib.import_module("tvm_ffi").load_module(PACKAGES / "flashinfer/sampling.so")


def untraced(function: Any = None, **_: Any) -> Any:
    return function or untraced


# These are the names that the kernels do use. Each is made when it is asked for, since Triton must
# not be imported before its interpreter has been chosen.
GIVEN: dict[str, Callable[[], Any]] = {
    "flashinfer.api_logging.flashinfer_api": lambda: untraced,
    "flashinfer.jit.sampling.gen_sampling_module": lambda: (
        lambda: SimpleNamespace(build_and_load=flashinfer_library)
    ),
    # That kernel is for Blackwell alone, and None means that it declines.
    "flashinfer._top_p_renorm_specialized.top_p_renorm_probs_specialized": lambda: lambda *_: None,
    "vllm.__version__": lambda: importlib.import_module("vllm._version").__version__,
    "vllm.logger.init_logger": lambda: getLogger,
    "vllm.platforms.current_platform": lambda: SimpleNamespace(is_cuda_alike=lambda: True),
    "vllm.triton_utils.HAS_TRITON": lambda: True,
    "vllm.triton_utils.tl": lambda: importlib.import_module("triton.language"),
    "vllm.triton_utils.triton": lambda: importlib.import_module("triton"),
    "vllm.utils.platform_utils.num_compute_units": lambda: multiprocessors,
}


class Placeholder(type):
    """Each is a class, so that an annotation or a base class can name it."""

    def __call__(cls, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"{cls.__name__} is not in the kit")

    def __bool__(cls) -> NoReturn:
        raise NotImplementedError(f"{cls.__name__} is not in the kit")


def file_of(module: str) -> Path:
    return PACKAGES / f"{module.replace('.', '/')}.py"


def attribute(name: str) -> Any:
    if name in GIVEN:
        return GIVEN[name]()
    if name.endswith("__"):
        raise AttributeError(name)
    return importlib.import_module(name) if file_of(name).exists() else Placeholder(name, (), {})


class Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.split(".")[0] not in ("flashinfer", "pynvml", "vllm"):
            return None
        if file_of(name).exists():
            return spec_from_file_location(name, file_of(name))
        return ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: attribute(f"{module.__name__}.{name}")


if __name__ == "__main__":
    sys.meta_path.insert(0, Finder())
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
