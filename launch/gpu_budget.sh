#!/usr/bin/env bash
# Runs the numerical tests, the benchmarks and the full-size PACS configs on a GPU host, most
# valuable first, until MINUTES are up. Run it again to go on: finished jobs are passed over, and
# training resumes. OUT gets each job's log and results.
#
#   launch/gpu_budget.sh [--dry-run] MINUTES PACS_FOLDER OUT

source "$(dirname "$0")/common.sh"
[[ $# == 3 && $1 =~ ^[1-9][0-9]*$ ]] || usage
pacs="$(realpath -m "$2")" out="$(realpath -m "$3")" failed=0
grace=20 # For a stopped job to save its checkpoint, within the budget.
deadline=$((SECONDS + 60 * $1 - grace))
# timeout has a process group of its own, which Ctrl-C does not reach.
trap 'kill $(jobs -p) 2>/dev/null || true; wait; exit 130' INT TERM

job() {
  local name=$1 left=$((deadline - SECONDS)) status=0
  shift
  if [[ -e "$out/$name.done" ]]; then
    echo "$name: done before"
  elif $DRY_RUN; then
    quoted "$PYTHON" -m "$@"
  elif ((left <= 0)); then
    echo "$name: not started"
  else
    timeout --kill-after "$grace" "$left" "$PYTHON" -m "$@" >>"$out/$name.log" 2>&1 &
    wait $! || status=$?
    if ((status == 0)); then
      touch "$out/$name.done" && echo "$name: done"
    elif ((SECONDS >= deadline)); then
      echo "$name: out of time"
    else
      failed=1 && echo "$name: FAILED, see $out/$name.log"
    fi
  fi
}

train() {
  local name="${1/:/-}-${2//,/-}"
  job "$name" rads_jax train --config "$1" --workdir "$out/$name" \
    "--config.data.root=$pacs" "--config.data.sources=$2"
}

require_gpu
run mkdir -p "$out"
cd "$REPO"
job tests pytest -q tests/models tests/style tests/methods
job ttnss benchmarks.ttnss --out "$out/ttnss.json"
job training benchmarks.training --out "$out/training.json"
for sources in cartoon photo art_painting,cartoon,photo; do
  train pacs_nss "$sources"
  train pacs_erm "$sources"
done
for config in pacs_nss:paper pacs_erm:paper pacs_rsc pacs_sagnet; do
  train "$config" cartoon
done
exit "$failed"
