# An eksctl file, which bivy reads as it is:
#   bivy convert -f examples/eksctl.yaml
#   bivy create -f examples/eksctl.yaml --unique-names --ttl 4h
#   bivy destroy -f examples/eksctl.yaml
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: checkout-tests
  region: us-west-2
  tags: {team: payments}

availabilityZones: [us-west-2a, us-west-2b]

cloudWatch:
  clusterLogging:
    enableTypes: [audit]
    logRetentionInDays: 1

managedNodeGroups:
  - name: services
    instanceType: m6i.large
    desiredCapacity: 2
    privateNetworking: true
    preBootstrapCommands:
      - echo "${HOSTNAME} is a test node" > /etc/motd
  - name: load
    amiFamily: Bottlerocket
    instanceTypes: [c6i.large, c5.large]
    spot: true
    minSize: 1
    maxSize: 4
    taints:
      - {key: example.com/load, effect: NoSchedule}
