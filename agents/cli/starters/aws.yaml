# A bucket for a test. Whatever the test creates with the output `tags` is removed too.
# `bivy plugins aws` describes every field.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: storage
spec:
  provider: aws
  ttl: 4h                          # it is destroyed after this
  config:
    region: us-west-2              # without it: AWS_REGION, or your profile's
    buckets:
      - name: results              # the real name is in the outputs
    # repositories: [{name: images}]
