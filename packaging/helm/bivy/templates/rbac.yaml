# Agents have no standing rights. For each Job, the controller lets its service account read and
# write that resource's record, and read those of its dependencies.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bivy-controller
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bivy-controller
rules:
  - apiGroups: [bivy.dev]
    resources: [resources, pools, claims]
    verbs: [get, list, watch, patch]
  # The members of pools are Resources.
  - apiGroups: [bivy.dev]
    resources: [resources]
    verbs: [create, delete]
  - apiGroups: [bivy.dev]
    resources: [resources/status, pools/status, claims/status]
    verbs: [update]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  # It reads credentials, follows their rotation, and writes outputs.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, create]
  # To say why an agent does not start, and to run one with no Job where Kueue would take that.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bivy-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bivy-controller}
subjects:
  - {kind: ServiceAccount, name: bivy-controller, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bivy-controller
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [bivy-controller]
    verbs: [get, update]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bivy-controller
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bivy-controller}
subjects:
  - {kind: ServiceAccount, name: bivy-controller, namespace: {{ .Release.Namespace | quote }}}
{{- if .Values.sweep.enabled }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bivy-sweep
  namespace: {{ .Release.Namespace }}
  {{- with .Values.sweep.serviceAccount }}
  labels: {{ include "bivy.metadata" .labels }}
  annotations: {{ include "bivy.metadata" .annotations }}
  {{- end }}
---
# For the tombstones.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bivy-sweep
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bivy-sweep
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bivy-sweep}
subjects:
  - {kind: ServiceAccount, name: bivy-sweep, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
