#!/usr/bin/env bash
# Usage: dependencies.sh GROUP...   Installs what is missing on Debian or Ubuntu; elsewhere, names it.
set -euo pipefail

# Each line is: group, Debian package, and a program or a header by which to find it elsewhere.
readonly NEEDS="
build g++ c++
build make make
build cmake cmake
build libboost-dev boost/version.hpp
build libmpfr-dev mpfr.h
build libmpfi-dev mpfi.h
build libhwy-dev hwy/highway.h
build librapidcheck-dev rapidcheck.h
build libcli11-dev CLI/CLI.hpp
build libfmt-dev fmt/format.h
build nlohmann-json3-dev nlohmann/json.hpp
build libgtest-dev gtest/gtest.h
build libcurl4-openssl-dev curl/curl.h
build libcsv-dev csv.h
build libbenchmark-dev benchmark/benchmark.h
test clang clang++
test libclang-rt-dev clang++
test llvm llvm-cov
test python3-venv python3
test python3-dev python3
test pkg-config pkg-config
test curl curl
lint git git
lint ccache ccache
lint ninja-build ninja
lint clang-format clang-format
lint clang-tidy clang-tidy
lint shellcheck shellcheck
browser chromium chromium
browser poppler-utils pdftotext
libcxx clang-19 clang++-19
libcxx libclang-rt-19-dev clang++-19
libcxx libc++-19-dev clang++-19
libcxx libc++abi-19-dev clang++-19
libcxx zip zip
cross g++-aarch64-linux-gnu aarch64-linux-gnu-g++
cross qemu-user qemu-aarch64
"

is_debian() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

is_present() {
  if is_debian; then
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
  elif [[ $2 == *.h || $2 == *.hpp ]]; then
    echo "#include <$2>" | "${CXX:-c++}" -std=c++20 -E -x c++ - >/dev/null 2>&1
  else
    command -v "$2" >/dev/null
  fi
}

too_old() {
  echo "$1 nucert needs Debian 12, Ubuntu 24.04 or a system as new; see docs/installing.md." >&2
  exit 1
}

# A Highway that the user built may stand in for the system's. CMake then checks its version.
require_highway() {
  [[ -n ${CMAKE_PREFIX_PATH:-} || -d /usr/local/include/hwy ]] ||
    dpkg --compare-versions "${1:-0}" ge 1.0 ||
    too_old "Highway 1.0 is needed, but this system has ${1:-none}."
}

if [[ " $* " == *" build "* ]] && is_debian && is_present libhwy-dev; then
  require_highway "$(dpkg-query -W -f '${Version}' libhwy-dev)"
fi
# The versions in requirements-dev.txt need it. The package itself does not.
if [[ " $* " == *" python "* ]] && command -v python3 >/dev/null; then
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    too_old "The tests need Python 3.11, but python3 is $(python3 --version)."
fi

missing=()
while read -r group package sign; do
  if [[ -n $group && " $* " == *" $group "* ]] && ! is_present "$package" "$sign"; then
    missing+=("$package")
  fi
done <<<"$NEEDS"
((${#missing[@]} > 0)) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
if ! is_debian || { ((EUID != 0)) && ! command -v sudo >/dev/null; }; then
  echo "Please install these packages (by their Debian names): ${missing[*]}" >&2
  exit 1
fi
echo "Installing missing packages: ${missing[*]}"
"${as_root[@]}" apt-get update -qq
if [[ " ${missing[*]} " == *" libhwy-dev "* ]]; then
  require_highway "$(apt-cache show --no-all-versions libhwy-dev 2>/dev/null | sed -n 's/^Version: //p')"
fi
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
  "${missing[@]}"
