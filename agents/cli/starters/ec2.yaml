# EC2 instances in the default VPC.
# `bivy plugins ec2` describes every field.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: machines
spec:
  provider: ec2
  ttl: 4h                          # it is destroyed after this
  config:
    region: us-west-2              # without it: AWS_REGION, or your profile's
    count: 1
    amiParameter: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
    instanceTypes: [m5.large]      # a second type is tried if the first has no room
    volumes:
      - size: 30                   # the root volume, in GiB
    # keyName: my-key              # a key pair that exists, for SSH
