#!/usr/bin/env bash
# A tracking server for a group: runs in PostgreSQL, files in a directory that only the server needs to see.
#   pip install 'psycopg[binary]'
#   PGPASSWORD=... mlflow_server.sh postgresql://mlflow@DB_HOST/mlflow /srv/mlflow-artifacts
# It listens on loopback, as it has no login. Reach it by `ssh -L 5000:127.0.0.1:5000 SERVER`, or put a
# proxy that checks passwords in front. Further options go to `mlflow server`.
# MLflow answers 403 under any DNS name that it was not given. It gets this machine's names; list others,
# such as the proxy's, in SERVER_NAMES=mlflow.example.org,mlflow.
set -euo pipefail
export MLFLOW_BACKEND_STORE_URI=${1:?give the URI of the database}
artifacts=${2:?give a directory for the artifacts}
shift 2
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false

# --allowed-hosts replaces MLflow's defaults, so loopback and the private address ranges are listed too.
hosts=$(printf '%s,' '[[]::1]*' '10.*' '192.168.*' 172.{16..31}.'*')${MLFLOW_SERVER_ALLOWED_HOSTS:+$MLFLOW_SERVER_ALLOWED_HOSTS,}
origins=${MLFLOW_SERVER_CORS_ALLOWED_ORIGINS:+$MLFLOW_SERVER_CORS_ALLOWED_ORIGINS,}
names="localhost 127.0.0.1 $(hostname) $(hostname -f 2>/dev/null || true) ${SERVER_NAMES:-}"
read -ra names <<<"$(tr ',[:upper:]' ' [:lower:]' <<<"$names")"
for name in "${names[@]}"; do
    hosts+="$name,$name:*,"
    # The UI searches runs by POST, which MLflow refuses from an origin that is not listed.
    origins+="http://$name,http://$name:*,https://$name,https://$name:*,"
done

exec mlflow server --artifacts-destination "$artifacts" --host 127.0.0.1 --port 5000 --workers 2 \
    --allowed-hosts "${hosts%,}" --cors-allowed-origins "${origins%,}" "$@"
