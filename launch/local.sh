#!/usr/bin/env bash
# Trains on every GPU of this host, and stops if JAX finds none.
#
#   launch/local.sh [--dry-run] TRAIN_OPTIONS...

source "$(dirname "$0")/common.sh"
(($# > 0)) || usage

require_gpu
# exec, so that a signal to this script reaches the trainer, which then saves a checkpoint.
run exec "$PYTHON" -m rads_jax train "$@"
