# A Kinesis stream, made with the AWS CLI.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata: {name: stream}
spec:
  provider: exec
  config:
    create: [./stream.sh, create]
    destroy: [./stream.sh, destroy]
    list: [./stream.sh, list]
    env: {AWS_REGION: us-west-2}
