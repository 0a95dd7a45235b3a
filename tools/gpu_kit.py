"""Build a kit that certifies samplers on an H100 with no network. `make gpu-kit` runs this."""

import argparse
import hashlib
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KIT, DOWNLOADS = ROOT / "build/gpu-kit", ROOT / "build/gpu-kit-downloads"
MOST_BYTES = 60_000_000
PLATFORMS = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 40))]

# SGLang pins this FlashInfer. The other two are as in examples/engines/requirements.txt.
FLASHINFER, VLLM, TVM_FFI = "flashinfer-python==0.7.7", "vllm==0.35.0", "apache-tvm-ffi==0.1.11"
KERNELS = ["gumbel", "logit_bias", "logprob", "min_p", "penalties"]
# Only these files travel. examples/gpu_kit/partial.py stands in for the rest of each package.
FILES = {
    FLASHINFER: ["flashinfer/sampling.py", "flashinfer/topk.py", "flashinfer/utils.py"],
    VLLM: [
        "vllm/_version.py",
        "vllm/envs.py",
        "vllm/model_executor/warmup/jit_warmup.py",
        "vllm/model_executor/warmup/jit_warmup_triton_helper.py",
        "vllm/utils/gpu_sync_debug.py",
        "vllm/utils/math_utils.py",
        "vllm/v1/sample/ops/topk_topp_sampler.py",
        "vllm/v1/sample/ops/topk_topp_triton.py",
        *(f"vllm/v1/worker/gpu/sample/{name}.py" for name in KERNELS),
        "vllm/v1/worker/gpu/spec_decode/draft_logits.py",
    ],
}
ADAPTERS = ["device", "histories", "triton_interpreter", "vllm_kernels", "vllm_sampler"]

# These are what flashinfer/jit gives its sampling module on an H100.
SOURCES = ["sampling.cu", "renorm.cu", "flashinfer_sampling_binding.cu"]
INCLUDES = ["cccl/cub", "cccl/libcudacxx/include", "cccl/thrust", "include", "csrc"]
TYPES = ["F16", "BF16", "FP8_E4M3", "FP8_E5M2", "FP8_E8M0", "FP4_E2M1"]
FLAGS = [
    *("-std=c++17", "-O3", "-DNDEBUG", "-use_fast_math", "-gencode=arch=compute_90a,code=sm_90a"),
    *("--expt-relaxed-constexpr", "-static-global-template-stub=false", "-Xcompiler=-fPIC"),
    *("-Xfatbin=-compress-all", "--compress-mode=size"),
    *(f"-DFLASHINFER_ENABLE_{name}" for name in TYPES),
]


def pip(command: str, python: str, *words: str) -> None:
    """Packages are chosen for the host, whatever this machine is."""
    host = [f"--python-version={python}", "--only-binary=:all:"]
    host += [f"--platform={platform}_x86_64" for platform in PLATFORMS]
    subprocess.run([sys.executable, "-m", "pip", command, "--quiet", *host, *words], check=True)


def unpack(release: str, prefixes: list[str], folder: Path) -> None:
    downloads = DOWNLOADS / release
    if not any(downloads.glob("*.whl")):
        pip("download", "3.12", "--no-deps", f"--dest={downloads}", release)
    with zipfile.ZipFile(next(downloads.glob("*.whl"))) as wheel:
        names = wheel.namelist()
        if missing := [p for p in prefixes if not any(name.startswith(p) for name in names)]:
            raise SystemExit(f"{release} has no {', '.join(missing)}")
        licences = [name for name in names if ".dist-info/licenses/" in name]
        wheel.extractall(folder, [*licences, *(n for n in names if n.startswith(tuple(prefixes)))])


def flashinfer_library() -> Path:
    """Its own kernels and binding. They take minutes to compile, so the library is kept."""
    nvcc = subprocess.check_output(["nvcc", "--version"], text=True)
    key = repr([nvcc, FLASHINFER, TVM_FFI, SOURCES, INCLUDES, FLAGS]).encode()
    folder = DOWNLOADS / hashlib.sha256(key).hexdigest()[:16]
    library, data = folder / "sampling.so", folder / "flashinfer/data"
    if not library.exists():
        unpack(FLASHINFER, [f"flashinfer/data/{part}/" for part in INCLUDES], folder)
        unpack(TVM_FFI, ["tvm_ffi/include/"], folder)
        includes = [*(data / part for part in INCLUDES), folder / "tvm_ffi/include"]
        words = ["nvcc", "-shared", "-w", *FLAGS, *(f"-I{path}" for path in includes)]
        words += [str(data / "csrc" / source) for source in SOURCES]
        print("Compiling FlashInfer's sampling kernels.", flush=True)
        subprocess.run([*words, "-o", str(unfinished := folder / "unfinished.so")], check=True)
        unfinished.rename(library)
    return library


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="nucert's wheel")
    parser.add_argument("--python", default="3.12", help="the host's version of Python")
    arguments = parser.parse_args()
    if not shutil.which("nvcc"):
        raise SystemExit("The kit needs nvcc, from CUDA 13. It needs no GPU to be built.")

    shutil.rmtree(KIT, ignore_errors=True)
    packages = KIT / "packages"
    wanted = [str(arguments.wheel), TVM_FFI]
    pip("install", arguments.python, "--no-compile", f"--target={packages}", *wanted)
    # The host's PyTorch has its own of these, and the kit's would hide them.
    for path in [*packages.glob("numpy*"), *packages.glob("typing_extensions*"), packages / "bin"]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for release, files in FILES.items():
        unpack(release, files, packages)
    shutil.copy(flashinfer_library(), packages / "flashinfer")
    for name in ADAPTERS:
        shutil.copy(ROOT / f"examples/engines/{name}.py", KIT)
    for path in (ROOT / "examples/gpu_kit").glob("*.py"):
        shutil.copy(path, KIT)
    (KIT / "steps.py").rename(KIT / "run").chmod(0o755)

    size = sum(path.stat().st_size for path in KIT.rglob("*") if path.is_file())
    print(f"{KIT.relative_to(ROOT)} holds {size / 1e6:.0f} MB. See its `run --help`.")
    if size > MOST_BYTES:
        raise SystemExit(f"That is more than {MOST_BYTES / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
