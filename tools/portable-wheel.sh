#!/usr/bin/env bash
# Builds build/portable/dist/*.whl, for manylinux_2_28 on x86-64 and every CPython from 3.10.
# It needs Debian 12 and micromamba, but not root.
set -euo pipefail
cd "$(dirname "$0")/.."
readonly WORK=$PWD/build/portable
readonly ENV=$WORK/env OLD=$WORK/old-runtime DEBIAN=$WORK/debian NOTICES=$WORK/notices
export CC=$ENV/bin/x86_64-conda-linux-gnu-gcc CXX=$ENV/bin/x86_64-conda-linux-gnu-g++

# These end up in the wheel. The versions are left free, so that a release shows that they work.
readonly LIBRARIES=(cli11 fmt gmp libboost-headers mpfi mpfr nlohmann_json)
# From GCC 13, <iostream> needs code of the C++ runtime that old_runtime could not add safely.
readonly TOOLS=(gxx_linux-64=12 sysroot_linux-64=2.28 cmake ninja libboost-devel libcurl python=3.11 pip)

if ! command -v micromamba >/dev/null || ! grep -qs '^12\.' /etc/debian_version; then
  echo "The portable wheel is built on Debian 12, with micromamba. A container of debian:12 will do." >&2
  exit 1
fi

create() { micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"; }

# conda-forge has no libcsv, and its Highway and RapidCheck need newer runtimes than manylinux_2_28
# allows. Debian 12's builds need nothing so new. If that changes, the link or auditwheel fails.
debian_libraries() (
  mkdir -p "$DEBIAN/lists/partial"
  cd "$DEBIAN"
  apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" download libcsv3 libcsv-dev libhwy1 libhwy-dev librapidcheck-dev
  for package in ./*.deb; do dpkg-deb --extract "$package" .; done
)

# The module must share the system's C++ runtime with nanobind-backend, and that may be as old as
# GCC 7's. So it links to that one, and gets a static copy of the few functions that came later.
# The manylinux images do the same.
old_runtime() {
  create "$OLD" --no-deps libstdcxx-ng=7.5 libgcc-ng=7.5
  rm "$OLD/lib/libstdc++.so"
  echo "INPUT(\"$OLD/lib/libstdc++.so.6\" \"$("$CXX" -print-file-name=libstdc++.a)\")" >"$OLD/lib/libstdc++.so"
}

notices() {
  mkdir -p "$NOTICES/common-licenses"
  cp /usr/share/common-licenses/{Apache-2.0,GPL-2,GPL-3,LGPL-2.1,LGPL-3} "$NOTICES/common-licenses"
  for name in libcsv3 libhwy1 librapidcheck-dev; do
    cp "$DEBIAN/usr/share/doc/$name/copyright" "$NOTICES/$name"
  done
  cp "$ENV/share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION" "$NOTICES/libstdc++"
  for name in "${LIBRARIES[@]}"; do
    package=$("$ENV/bin/python" -c 'import json, sys; print(json.load(sys.stdin)["link"]["source"])' \
      < <(cat "$ENV/conda-meta/$name"-[0-9]*.json))
    {
      basename "$package"
      # The licence files of GMP, MPFR and MPFI name no author. Their headers do.
      if [[ -f $ENV/include/$name.h ]]; then sed '/\*\//q' "$ENV/include/$name.h"; fi
      cat "$package"/info/licenses/*
    } >"$NOTICES/lib${name#lib}"
  done
}

if ! cmp --silent tools/portable-wheel.sh "$WORK/prepared"; then
  rm -rf "$WORK"
  create "$ENV" "${TOOLS[@]}" "${LIBRARIES[@]}"
  "$ENV/bin/python" -m pip install --quiet --constraint requirements-dev.txt \
    auditwheel nanobind patchelf scikit-build-core
  debian_libraries
  old_runtime
  notices
  cp tools/portable-wheel.sh "$WORK/prepared"
fi

# The command has a static C++ runtime. It is hidden, so that a plugin gets the system's.
link="-L$OLD/lib -Wl,--as-needed,--exclude-libs=ALL,--allow-shlib-undefined"
link+=" -Wl,-rpath,$DEBIAN/usr/lib/x86_64-linux-gnu"
rm -rf "$WORK/dist"
PATH=$ENV/bin:$PATH CMAKE_PREFIX_PATH=$ENV:$DEBIAN/usr CFLAGS='' CXXFLAGS=-DFMT_HEADER_ONLY LDFLAGS=$link \
  AUDITWHEEL_PLAT=manylinux_2_28_x86_64 NUCERT_NOTICES=$NOTICES \
  "$ENV/bin/python" -m pip wheel --no-deps --no-build-isolation --wheel-dir "$WORK/dist" \
  --config-settings "build-dir=$WORK/build" \
  --config-settings cmake.define.CMAKE_LIBRARY_ARCHITECTURE=x86_64-linux-gnu \
  --config-settings "cmake.define.CMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local" \
  --config-settings "cmake.define.CMAKE_EXE_LINKER_FLAGS=$link -static-libstdc++" .
