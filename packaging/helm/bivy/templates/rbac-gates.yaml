# What the controller needs to start test Jobs and to serve ProvisioningRequests.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bivy-gates
  labels: {{- include "bivy.labels" . | nindent 4 }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods, nodes], verbs: [list]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [bivy.dev], resources: [resources, claims], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [bivy.dev], resources: [resourcetemplates, pools], verbs: [get]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [get, list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests/status], verbs: [patch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bivy-gates
  labels: {{- include "bivy.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bivy-gates}
subjects:
  - {kind: ServiceAccount, name: bivy-controller, namespace: {{ quote .Release.Namespace }}}
