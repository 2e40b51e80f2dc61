apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Values.serviceAccount.name }}
  namespace: {{ .Release.Namespace }}
  annotations:
    {{- with .Values.serviceAccount.annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: karpenter
rules:
  - apiGroups: [karpenter.sh, karpenter.k8s.aws]
    resources: ["*"]
    verbs: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: karpenter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: karpenter}
subjects:
  - kind: ServiceAccount
    name: {{ .Values.serviceAccount.name }}
    namespace: {{ .Release.Namespace }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: karpenter
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: karpenter}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: karpenter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: karpenter}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name }}
      tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]
      containers:
        - name: controller
          image: stand-in
          env:
            - name: KARPENTER_SERVICE
              value: karpenter
            - name: CLUSTER_NAME
              value: {{ required "settings.clusterName is needed" .Values.settings.clusterName | quote }}
            - name: INTERRUPTION_QUEUE
              value: {{ .Values.settings.interruptionQueue | quote }}
{{- range .Values.extraObjects }}
---
{{ toYaml . }}
{{- end }}
