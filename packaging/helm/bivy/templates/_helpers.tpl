{{- define "bivy.labels" -}}
app.kubernetes.io/name: bivy
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Labels or annotations from the values, as JSON. */}}
{{- define "bivy.metadata" -}}
{{- range $key, $_ := . }}
{{- if regexMatch `^(([^/]+\.)?bivy\.dev/.*|app\.kubernetes\.io/(name|instance|version|component|managed-by))$` $key }}
{{- fail (printf "the label or annotation %s is bivy's to set; remove it from the values" $key) }}
{{- end }}
{{- end }}
{{- toJson (. | default dict) }}
{{- end }}

{{/*
The labels and annotations of a Job and its pod, as JSON, from the values `agent` or `sweep`.
A mesh's sidecar would keep the pod from ending, and an autoscaler would cut its work short.
*/}}
{{- define "bivy.jobLabels" -}}
{{- $defaults := dict "sidecar.istio.io/inject" "false" "kuma.io/sidecar-injection" "disabled" }}
{{- mergeOverwrite $defaults (.labels | default dict) | include "bivy.metadata" }}
{{- end }}

{{- define "bivy.jobAnnotations" -}}
{{- $defaults := dict
  "linkerd.io/inject" "disabled"
  "consul.hashicorp.com/connect-inject" "false"
  "karpenter.sh/do-not-disrupt" "true"
  "cluster-autoscaler.kubernetes.io/safe-to-evict" "false"
}}
{{- mergeOverwrite $defaults (.annotations | default dict) | include "bivy.metadata" }}
{{- end }}

{{/* With bivy.container, it meets the restricted Pod Security level. */}}
{{- define "bivy.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "bivy.container" -}}
image: {{ quote .Values.image }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
