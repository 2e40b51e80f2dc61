# TestSys resources, which bivy reads as they are. Put a Bottlerocket image's id in nodeAmi first.
#   bivy create -f examples/testsys.yaml --ttl 4h
#   bivy outputs -n testsys nightly-nodes
#   bivy destroy -f examples/testsys.yaml
apiVersion: testsys.system/v1
kind: Resource
metadata: {name: nightly, namespace: testsys}
spec:
  agent:
    name: eks-provider
    image: example.com/eks-resource-agent:v1
    keepRunning: false
    configuration:
      clusterName: nightly
      region: us-west-2
---
apiVersion: testsys.system/v1
kind: Resource
metadata: {name: nightly-nodes, namespace: testsys}
spec:
  dependsOn: [nightly]
  agent:
    name: ec2-provider
    image: example.com/ec2-resource-agent:v1
    keepRunning: false
    configuration:
      nodeAmi: ami-12345678
      instanceTypes: [m6i.large, m5.large]
      clusterType: eks
      clusterName: ${nightly.clusterName}
      region: ${nightly.region}
      endpoint: ${nightly.endpoint}
      certificate: ${nightly.certificate}
      clusterDnsIp: ${nightly.clusterDnsIp}
      instanceProfileArn: ${nightly.iamInstanceProfileArn}
      subnetIds: ${nightly.privateSubnetIds}
      securityGroups: ["${nightly.clustersharedSg}"]
---
apiVersion: testsys.system/v1
kind: Test
metadata: {name: smoke, namespace: testsys}
spec:
  resources: [nightly, nightly-nodes]
  agent:
    name: smoke-test-agent
    image: example.com/smoke-test-agent:v1
    keepRunning: false
    configuration:
      kubeconfigBase64: ${nightly.encodedKubeconfig}
