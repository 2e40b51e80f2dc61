# Has the containers of bivy's images write their sanitizers' reports to a folder of the node.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: sanitizers}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: ours
      expression: object.spec.containers.all(c, c.image.startsWith("localhost/bivy"))
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{
            volumes: [Object.spec.volumes{
              name: "reports", hostPath: Object.spec.volumes.hostPath{path: "/var/log/sanitizers"}}],
            containers: object.spec.containers.map(c, Object.spec.containers{
              name: c.name,
              volumeMounts: [
                Object.spec.containers.volumeMounts{name: "reports", mountPath: "/reports"}],
              env: ["ASAN", "TSAN", "UBSAN"].map(sanitizer, Object.spec.containers.env{
                name: sanitizer + "_OPTIONS", value: "log_path=/reports/" + c.name})})}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: sanitizers}
spec: {policyName: sanitizers}
