# A bucket, an image repository, and tags to hand out: whatever a test creates with those tags is
# removed with this resource.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: storage
spec:
  provider: aws
  ttl: 2h
  config:
    region: us-west-2
    buckets: [{name: results}]
    repositories: [{name: images}]
# Outputs: region, tags, buckets.results.name, repositories.images.uri and more.
