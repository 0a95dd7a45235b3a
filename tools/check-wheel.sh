#!/usr/bin/env bash
# Usage: check-wheel.sh WHEEL PYTHON...   Audits a portable wheel, and tries it with each Python.
set -euo pipefail
wheel=$(realpath "$1")
shift
root=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fail() { echo "$(basename "$wheel"): $1" >&2; exit 1; }

[[ $wheel == *-cp310-abi3-*manylinux_2_28_* ]] || fail "it is not tagged cp310-abi3 and manylinux_2_28"
"$1" -m venv "$work/audit"
"$work/audit/bin/pip" install --quiet --constraint "$root/requirements-dev.txt" auditwheel
glibc=$("$work/audit/bin/auditwheel" show "$wheel" | tr '\n' ' ' |
  grep -oP 'following\s+platform\s+tag:\s+"manylinux_2_\K\d+') || fail "auditwheel finds it fit for no manylinux"
((glibc <= 28)) || fail "auditwheel finds that it needs manylinux_2_$glibc"
echo "auditwheel: it suits manylinux_2_$glibc."

"$1" -m zipfile --extract "$wheel" "$work/unpacked"
for library in "$work"/unpacked/nucert.libs/*; do
  name=$(basename "$library")
  compgen -G "$work/unpacked/nucert/share/notices/${name%%[-_.]*}*" >/dev/null || fail "$name has no licence"
done

for python in "$@"; do
  "$python" -m venv --clear "$work/venv"
  "$work/venv/bin/pip" install --quiet "$wheel"
  "$work/venv/bin/python" -I "$root/tools/try_wheel.py"
done
