# shellcheck shell=bash
# Installs real engines at pinned versions in build/engines/env, with this tree's Python package.
# engines.sh and real-bugs.sh source this file.
readonly ENV=$PWD/build/engines/env LLAMA_BUILD=9222

conda=$(command -v micromamba mamba conda | head -n 1) ||
  { echo "The engines come from conda-forge: install micromamba, mamba or conda." >&2; exit 1; }
# A machine with an NVIDIA GPU gets PyTorch's CUDA build, and the adapters then use the GPU.
torch=(pytorch-cpu=2.13.0 'torchvision=0.28.0=cpu*')
# Kernels that are compiled as they run need a CUDA that is no newer than the driver's.
if cuda=$(nvidia-smi 2>/dev/null | grep -oP 'CUDA Version: \K[0-9.]+'); then
  torch=(pytorch-gpu=2.13.0 'torchvision=0.28.0=cuda*' "cuda-version<=$cuda")
fi
pins=(python=3.11 pip numpy=2.4.6 "${torch[@]}" "llama.cpp=$LLAMA_BUILD=cpu*")
wanted=$(echo "${pins[@]}" && cat examples/engines/requirements.txt)
if [[ $wanted != "$(cat "$ENV/installed" 2>/dev/null)" ]]; then
  rm -rf "$ENV"
  "$conda" create --quiet --yes --prefix "$ENV" --override-channels --channel conda-forge "${pins[@]}"
  "$ENV/bin/python" -m pip install --quiet --no-deps -r examples/engines/requirements.txt
  echo "$wanted" >"$ENV/installed"
fi
"$ENV/bin/python" -m pip install --quiet nanobind-backend
"$ENV/bin/python" -m pip install --quiet --no-deps --force-reinstall build/wheel/dist/*.whl

# Runs that environment's Python. PyTorch needs its C++ library, whatever is imported first.
engines_python() {
  LD_LIBRARY_PATH=$ENV/lib KERAS_BACKEND=torch OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 "$ENV/bin/python" "$@"
}
