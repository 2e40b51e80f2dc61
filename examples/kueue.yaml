# Nodes for each workload that Kueue admits through the class nodes.bivy.dev. They join the EKS
# cluster in which Kueue runs, and go when the workload ends. docs/kubernetes-jobs.md has Kueue's side.
apiVersion: bivy.dev/v1alpha1
kind: ResourceTemplate
metadata:
  name: nodes
spec:
  template:
    spec:
      provider: ec2
      ttl: 6h
      # destructionPolicy: onTestSuccess keeps the nodes of a failed workload until the ttl.
      agent:
        envFrom:
          - secretRef: {name: aws-credentials}
      vars:
        cluster:                 # put in those of your cluster
          name: my-cluster
          version: "1.34"
          subnetIds: [subnet-0123456789abcdef0]
          securityGroups: [sg-0123456789abcdef0]
          instanceProfile: my-nodes
        parameters:              # a Job sets it with the annotation provreq.kueue.x-k8s.io/instanceType
          instanceType: m5.large
      config:
        region: us-west-2
        count: ${var.count}      # one for each pod
        instanceTypes: ["${var.parameters.instanceType}"]
        amiParameter: /aws/service/bottlerocket/aws-k8s-${var.cluster.version}/x86_64/latest/image_id
        subnetIds: ${var.cluster.subnetIds}
        securityGroups: ${var.cluster.securityGroups}
        instanceProfile: ${var.cluster.instanceProfile}
        cluster:
          name: ${var.cluster.name}
          family: bottlerocket
          labels:
            nodes.bivy.dev/resource: ${self.name}    # bivy waits for these nodes, and Kueue selects them
