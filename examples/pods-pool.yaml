# Two clusters that the controller keeps ready, and a test that takes one:
# kubectl apply -f pods-pool.yaml
apiVersion: bivy.dev/v1alpha1
kind: Pool
metadata:
  name: small
spec:
  size: 2
  max: 6
  resources:
    - metadata: {name: cluster}
      spec:
        provider: eks
        # destructionPolicy: onTestSuccess keeps the cluster of a failed test until its claim expires.
        agent:
          envFrom:
            - secretRef: {name: aws-credentials}
        config:
          region: us-west-2
          nodeGroups:
            - {name: default, instanceTypes: [m5.large], desired: 2}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: smoke
  annotations:
    bivy.dev/pool: small
spec:
  suspend: true                  # bivy lifts this once the Job's Claim is Ready
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: test
          image: busybox
          command: [sh, -c, 'test -s /cluster/kubeconfig']
          volumeMounts: [{name: cluster, mountPath: /cluster}]
      # The Secret is JOB-RESOURCE-outputs.
      volumes: [{name: cluster, secret: {secretName: smoke-cluster-outputs}}]
