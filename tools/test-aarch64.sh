#!/usr/bin/env bash
# Cross-compiles the sampler, and runs the corpus on it under qemu-user. Needs Debian or Ubuntu.
set -euo pipefail
tools/dependencies.sh cross
out=$PWD/build/aarch64
mkdir -p "$out/lists/partial" "$out/include"

# Highway's AArch64 package is unpacked here, not installed. Boost and JSON are only headers.
if [[ ! -d $out/usr ]]; then
  apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 "-oDir::State::Lists=$out/lists"
    "-oDir::Cache=$out" -oDir::State::status=/dev/null -oAPT::Sandbox::User=root)
  "${apt[@]}" update
  (cd "$out" && "${apt[@]}" download libhwy-dev 'libhwy1*' && for deb in ./*.deb; do dpkg -x "$deb" .; done)
fi
ln -sfn /usr/include/boost /usr/include/nlohmann "$out/include/"
libraries=$out/usr/lib/aarch64-linux-gnu

mapfile -t sources < <(find src -name '*.cpp' ! -name '*_test.cpp')
aarch64-linux-gnu-g++ -std=c++20 -O2 -ffp-contract=off -DHWY_COMPILE_ALL_ATTAINABLE -I. -Isrc/include \
  -isystem "$out/include" -isystem "$out/usr/include" "${sources[@]}" tests/replay_cases.cpp \
  harness/model/{dtype,native_row}.cpp -L"$libraries" -lhwy -o "$out/replay_cases"
build/venv/bin/python tests/real_cases.py >"$out/real.jsonl"
qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$libraries" "$out/replay_cases" \
  corpus/cases/*.jsonl "$out/real.jsonl"
