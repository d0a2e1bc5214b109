#!/usr/bin/env bash
# Runs a launch on the head node, from a machine outside the cluster. Needs ray[default] at both ends.
#   submit_job.sh http://127.0.0.1:8265 -m +exp=mcts_connect4 agents.parallel.trees=2,4,8 \
#       output=/results/trees tracking.uri=http://mlflow:5000
# The working directory is uploaded, without earlier results. Ray deletes its copy after the job, so give an
# absolute `output` and a tracking server.
set -euo pipefail
dashboard=${1:?give the address of the Ray dashboard}
shift

exec ray job submit --address "$dashboard" --working-dir . \
    --runtime-env-json '{"excludes": [".venv", "out", "outputs", "mlartifacts", "mlflow.db*"]}' \
    -- regretlab launch cluster=remote "$@"
