# An EKS cluster with its own VPC, roles and nodes.
# `bivy plugins eks` describes every field.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: cluster
spec:
  provider: eks
  ttl: 4h                          # it is destroyed after this
  config:
    region: us-west-2              # without it: AWS_REGION, or your profile's
    # version: "1.35"              # without it, EKS chooses
    nodeGroups:
      - name: default
        instanceTypes: [m5.large]
        desired: 2
