{{- $settings := dict
  "BIVY_IMAGE" .Values.image
  "BIVY_SETTLE" .Values.settle
  "BIVY_LEASE" .Values.lease
  "BIVY_CREDENTIAL_VARIABLES" (join "," .Values.credentialVariables)
  "BIVY_AGENT_SERVICE_ACCOUNT" .Values.agent.serviceAccountName
  "BIVY_AGENT_PULL_SECRETS" (join "," .Values.imagePullSecrets)
  "BIVY_AGENT_LABELS" (include "bivy.jobLabels" .Values.agent)
  "BIVY_AGENT_ANNOTATIONS" (include "bivy.jobAnnotations" .Values.agent)
  "BIVY_AGENT_POD" .Values.agent.pod
  "BIVY_AGENT_CONTAINER" (mergeOverwrite (dict "imagePullPolicy" .Values.imagePullPolicy) .Values.agent.container)
-}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bivy-controller
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bivy.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: bivy
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        {{- include "bivy.labels" . | nindent 8 }}
        {{- with include "bivy.metadata" .Values.podLabels | fromJson }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations: {{ include "bivy.metadata" .Values.podAnnotations }}
    spec:
      serviceAccountName: bivy-controller
      {{- include "bivy.pod" . | nindent 6 }}
      containers:
        - name: controller
          args: [controller]
          {{- include "bivy.container" . | nindent 10 }}
          env:
            - name: BIVY_POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- range $name, $value := $settings }}
            {{- if $value }}
            - name: {{ $name }}
              value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
            {{- end }}
            {{- end }}
