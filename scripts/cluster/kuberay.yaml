# A cluster for one sweep. Needs the KubeRay operator, an image with regretlab and ray[default] installed,
# a volume claim named regretlab-results, and a token:
#   kubectl create secret generic regretlab-ray --from-literal=token=$(openssl rand -hex 32)
#   kubectl apply -f scripts/cluster/kuberay.yaml
#   kubectl exec -it service/regretlab-head-svc -- regretlab launch -m +exp=mcts_connect4 \
#       agents.parallel.trees=2,4,8 cluster=remote output=/results/trees tracking.uri=http://mlflow:5000
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: regretlab
spec:
  rayVersion: "2.61.0"  # the version of Ray in the image
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"  # the head's CPUs are left to the driver
    template:
      spec:
        containers:
          - name: ray-head
            image: YOUR_REGISTRY/regretlab:latest
            env: &environment
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              - {name: RAY_USAGE_STATS_REPORT_URL, value: "off"}
              - {name: RAY_AUTH_MODE, value: token}
              - name: RAY_AUTH_TOKEN
                valueFrom: {secretKeyRef: {name: regretlab-ray, key: token}}
            resources:
              limits: {cpu: "2", memory: 8Gi}
            volumeMounts:
              - {name: results, mountPath: /results}
        volumes:
          - name: results
            persistentVolumeClaim: {claimName: regretlab-results}
  workerGroupSpecs:
    - groupName: workers
      replicas: 4
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: YOUR_REGISTRY/regretlab:latest
              env: *environment
              resources:
                limits: {cpu: "16", memory: 16Gi}
