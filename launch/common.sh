# shellcheck shell=bash
# Sourced by every launcher: the checkout, its Python, and the dry run.
set -euo pipefail

REPO="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
PYTHON="${PYTHON:-$REPO/.venv/bin/python}"
DRY_RUN=false
if [[ "${1:-}" == --dry-run ]]; then
  DRY_RUN=true
  shift
fi

# Prints the comment at the top of the launcher, and exits as for bad usage.
usage() {
  sed -n '2,/^$/s/^# \{0,1\}//p' "$0" >&2
  exit 2
}

# The arguments as one line that another shell will read back as they are.
quoted() {
  local line
  printf -v line '%q ' "$@"
  echo "${line% }"
}

run() {
  if $DRY_RUN; then quoted "$@"; else "$@"; fi
}

# Without this, JAX falls back to the CPU when it finds no GPU.
require_gpu() {
  run env JAX_PLATFORMS=cuda "$PYTHON" -c 'import jax; print(jax.devices())'
}
