# A whole test environment: a cluster, storage, a Terraform module, a chart and a script.
# It needs terraform or tofu, helm, kubectl and the AWS CLI.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata: {name: cluster}
spec:
  provider: eks
  config:
    region: us-west-2
    nodeGroups: [{name: default, instanceTypes: [m5.large], desired: 2}]
---
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata: {name: storage}
spec:
  provider: aws
  config:
    region: ${cluster.region}
    buckets: [{name: results}]         # the real names have the uid in them
    repositories: [{name: images}]
  hooks:
    postCreate: [{name: fixtures, command: [./upload-fixtures.sh], timeout: 5m}]
---
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata: {name: database}
spec:
  provider: terraform
  config:
    module: ./database                 # relative to this file
    region: ${cluster.region}
    vars:
      name: db-${self.shortUid}
      subnet_ids: ${cluster.privateSubnetIds}
---
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata: {name: app}
spec:
  provider: kubernetes
  config:
    kubeconfig: ${cluster.kubeconfig}
    charts:
      - name: app
        chart: ./chart                 # or a name with repo and version, or oci://
        namespace: app
        values:
          database: ${database.address}
          bucket: ${storage.buckets.results.name}
    manifests: [./extra.yaml]
---
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata: {name: tenant}
spec:
  provider: exec
  dependsOn: [app]
  config:
    create: [./tenant.sh, add, "${self.uid}"]       # writes its outputs to $BIVY_OUTPUTS
    destroy: [./tenant.sh, remove, "${self.uid}"]
    list: [./tenant.sh, show, "${self.uid}"]        # optional: one id a line
