# Most of what the eks provider can make. Nothing here has to exist beforehand but the role in
# access.entries: put one of your own there. docs/providers/eks.md lists every field.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: cluster
spec:
  provider: eks
  ttl: 4h
  timeout: 45m
  config:
    region: us-west-2
    tags: {team: storage}              # on everything, nodes and their volumes included
    network:
      availabilityZones: [us-west-2a, us-west-2b]
      nat: perZone
      serviceCidr: 172.20.0.0/16
    endpoint:
      private: true                    # nodes reach the API inside the VPC
      # publicCidrs: [YOUR-ADDRESS/32] # who else may reach it; default: everyone
    logs:
      types: [api, audit]
      retentionDays: 7
    upgradePolicy: standard
    oidcProvider: true
    nodeRole:
      policies: [AmazonSSMManagedInstanceCore]
    access:
      entries:
        - principalArn: arn:aws:iam::111122223333:role/ci/reader
          groups: [readers]
          policies:
            - {policy: AmazonEKSViewPolicy, namespaces: [default]}
    addons:
      - name: vpc-cni
        configuration: '{"env": {"ENABLE_PREFIX_DELEGATION": "true"}}'
      - name: aws-ebs-csi-driver
        version: latest
        role:
          policies: [service-role/AmazonEBSCSIDriverPolicy]
    podIdentities:
      - namespace: default
        serviceAccount: tests
        role:
          inlinePolicy:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: "s3:ListAllMyBuckets", Resource: "*"}
    fargateProfiles:
      - name: batch
        selectors:
          - {namespace: batch}
    nodeGroups:
      - name: general
        instanceTypes: [m6i.large, m5.large]
        spot: true
        min: 1
        max: 4
        labels: {pool: general}
        volume: {size: 50, throughput: 250, encrypted: true}
        preBootstrapCommands:
          - sysctl -w vm.max_map_count=262144
        ssh:
          publicKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA put-yours-here
          sourceCidrs: [10.0.0.0/16]
      - name: arm
        instanceTypes: [m7g.large]
        desired: 1
        availabilityZones: [us-west-2b]
        amiFamily: Bottlerocket
        bottlerocket:
          motd: Hello
          kubernetes: {max-pods: 58}
        taints:
          - {key: arch, value: arm64, effect: NoSchedule}
