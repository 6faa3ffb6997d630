#!/usr/bin/env bash
# Installs this checkout on every worker of an existing TPU VM or pod, and trains there.
# The paths in TRAIN_OPTIONS are the workers' own.
#
#   launch/tpu.sh [--dry-run] TPU_NAME ZONE TRAIN_OPTIONS...

source "$(dirname "$0")/common.sh"
(($# > 2)) || usage
name=$1 workers=(--zone "$2" --worker all)
shift 2

scratch="$(mktemp -d)"
trap 'rm -r "$scratch"' EXIT
run git -C "$REPO" archive HEAD --output "$scratch/rads_jax.tar"
run gcloud compute tpus tpu-vm scp "$scratch/rads_jax.tar" "$name:" "${workers[@]}"

install="rm -rf rads_jax_source && mkdir rads_jax_source && tar -xf rads_jax.tar -C rads_jax_source"
install+=" && ${TPU_PYTHON:-python3.14} -m venv rads_jax_env"
install+=" && rads_jax_env/bin/pip install --quiet './rads_jax_source[tpu]'"
run gcloud compute tpus tpu-vm ssh "$name" "${workers[@]}" --command "$install"
run gcloud compute tpus tpu-vm ssh "$name" "${workers[@]}" \
  --command "$(quoted rads_jax_env/bin/rads train --distributed "$@")"
