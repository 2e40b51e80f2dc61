# A Terraform or OpenTofu module. bivy marks what it makes in AWS.
# `bivy plugins terraform` describes every field.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: module
spec:
  provider: terraform
  ttl: 4h                          # it is destroyed after this
  config:
    module: .                      # a folder, relative to this file, or a module source
    region: us-west-2              # without it: AWS_REGION, or your profile's
    vars: {}                       # for a name that no other run has: ${self.shortUid}
