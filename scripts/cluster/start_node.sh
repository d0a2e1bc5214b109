#!/usr/bin/env bash
# Starts one node of a Ray cluster, and stays in the foreground until it is stopped.
#   start_node.sh head [ray start options]         on the first machine
#   start_node.sh HEAD_IP:6379 [ray start options] on each of the others
# Every node and every launch needs the same token:  export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
set -euo pipefail
: "${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN to the same secret on every node}"
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
role=${1:?give "head", or the HOST:PORT of the head}
shift

if [ "$role" = head ]; then
    exec ray start --head --port=6379 --disable-usage-stats --block "$@"
fi
exec ray start --address="$role" --block "$@"
