#!/usr/bin/env bash
# One Ray node on each allocated node, and the launch on the first. From an active environment:
#   sbatch scripts/cluster/slurm.sbatch -m +exp=mcts_connect4 agents.parallel.trees=2,4,8 output=out/trees
# With `output` set, a job that was interrupted resumes when it is requeued or submitted again.
#SBATCH --job-name=regretlab
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=02:00:00
#SBATCH --requeue
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
head=$(hostname -s)
head_ip=$(getent ahostsv4 "$head" | awk 'NR == 1 {print $1}')
port=$((20000 + SLURM_JOB_ID % 10000))
node=(--block --num-cpus="$SLURM_CPUS_PER_TASK")

srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$head" \
    ray start --head --node-ip-address="$head_ip" --port="$port" --include-dashboard=false \
    --disable-usage-stats "${node[@]}" &
for _ in $(seq 60); do
    ray health-check --address="$head_ip:$port" 2>/dev/null && break
    sleep 2
done
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
    others=$((SLURM_JOB_NUM_NODES - 1))
    srun --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$head" \
        ray start --address="$head_ip:$port" "${node[@]}" &
fi

# Nodes are used as they join. Slurm ends them with the job.
regretlab launch cluster=remote cluster.address="$head_ip:$port" "$@"
