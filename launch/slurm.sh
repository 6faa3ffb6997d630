#!/usr/bin/env bash
# Submits a Slurm job with one process for each GPU. Two minutes before its time is up it saves a
# checkpoint; submit it again to resume. sbatch reads SBATCH_PARTITION, SBATCH_TIMELIMIT and so on.
#
#   launch/slurm.sh [--dry-run] NODES GPUS_PER_NODE TRAIN_OPTIONS...

source "$(dirname "$0")/common.sh"
[[ $# -gt 2 && $1 =~ ^[1-9][0-9]*$ && $2 =~ ^[1-9][0-9]*$ ]] || usage
nodes=$1 gpus=$2 cpus="${CPUS_PER_GPU:-8}"
shift 2

# Unless it is told the platform, JAX falls back to the CPU when it finds no GPU.
train="$(quoted srun --cpus-per-task "$cpus" env JAX_PLATFORMS=cuda,cpu \
  "$PYTHON" -m rads_jax train --distributed "$@")"
run sbatch --job-name rads --nodes "$nodes" --ntasks-per-node "$gpus" --gres "gpu:$gpus" \
  --cpus-per-task "$cpus" --signal TERM@120 --requeue --wrap "$(quoted exec bash -c "$train")"
