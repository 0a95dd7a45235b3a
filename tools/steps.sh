# shellcheck shell=bash
# Sourced by a long series of checks, so that it can be interrupted and taken up again.

# Usage: begin_steps FOLDER   What passed is remembered there until any file of the project changes.
begin_steps() {
  steps_folder=$1
  steps_failed=()
  steps_sources=$(sources_digest)
  if [[ $(cat "$steps_folder/sources" 2>/dev/null) != "$steps_sources" ]]; then
    rm -rf "$steps_folder"
    mkdir -p "$steps_folder"
    echo "$steps_sources" >"$steps_folder/sources"
  fi
  trap 'exit 130' INT
}

sources_digest() {
  git ls-files -z --cached --others --exclude-standard | sort -zu |
    { xargs -0 sha256sum -- 2>&1 || true; } | sha256sum
}

# Usage: step NAME COMMAND...   A failure does not stop the later steps.
step() {
  local name=$1 status
  shift
  if [[ -e $steps_folder/$name.passed ]]; then
    echo "== $name passed earlier"
    return
  fi
  echo "== $name"
  # In a condition, bash would ignore set -e throughout the command.
  set +e
  (
    set -e
    "$@"
  )
  status=$?
  set -e
  if [[ $(sources_digest) != "$steps_sources" ]]; then
    echo "The project's files changed during $name, so its result does not count." >&2
    exit 1
  fi
  if ((status == 0)); then touch "$steps_folder/$name.passed"; else steps_failed+=("$name"); fi
}

end_steps() {
  if ((${#steps_failed[@]} > 0)); then
    echo "These steps failed, and the next run repeats only them: ${steps_failed[*]}" >&2
    exit 1
  fi
  echo "Every step has passed on these files. Remove $steps_folder to run them again."
}
