#!/usr/bin/env bash
# Certifies published samplers with known bugs. Arguments go to real_bugs.py. `make real-bugs` runs
# this after building nucert.
set -euo pipefail
# shellcheck source=tools/engines-environment.sh
source tools/engines-environment.sh
engines_python tools/real_bugs.py "$PWD/build/real-bugs" "$@"
