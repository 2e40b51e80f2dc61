# EKS clusters that are kept ready, for `bivy claim small` and `bivy run --pool small`.
# Those that wait cost as much as those in use.
apiVersion: bivy.dev/v1alpha1
kind: Pool
metadata:
  name: small
spec:
  size: 2                          # this many are kept ready
  max: 6                           # never more than this, with those that are claimed
  resources:                       # what each member has, as in any manifest
    - metadata:
        name: cluster
      spec:
        provider: eks
        config:
          region: us-west-2
          nodeGroups:
            - {name: default, instanceTypes: [m5.large], desired: 2}
