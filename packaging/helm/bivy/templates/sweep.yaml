{{- if .Values.sweep.enabled }}
{{- $sweep := .Values.sweep }}
{{- $own := include "bivy.labels" . | fromYaml | merge (dict "app.kubernetes.io/component" "sweep") }}
{{- $labels := include "bivy.jobLabels" $sweep | fromJson | merge $own }}
{{- $metadata := dict "labels" $labels "annotations" (include "bivy.jobAnnotations" $sweep | fromJson) }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: bivy-sweep
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bivy.labels" . | nindent 4 }}
spec:
  schedule: {{ quote $sweep.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    metadata: {{ toJson $metadata }}
    spec:
      backoffLimit: 0
      # So that a pod that cannot start does not hold up every later sweep.
      activeDeadlineSeconds: 3600
      template:
        metadata: {{ toJson $metadata }}
        spec:
          restartPolicy: Never
          serviceAccountName: bivy-sweep
          # Its token lists this namespace's Secrets, so the container that calls clouds has none.
          automountServiceAccountToken: false
          {{- include "bivy.pod" . | nindent 10 }}
          initContainers:
            - name: tombstones
              args: [tombstones, /tmp/state]
              {{- include "bivy.container" . | nindent 14 }}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
          containers:
            - name: sweep
              command: [bivy, sweep, --state=/tmp/state]
              args:
                {{- range $sweep.providers }}
                - {{ printf "--provider=%s" . | quote }}
                {{- end }}
                {{- if $sweep.allRegions }}
                - --all-regions
                {{- end }}
                {{- range $key, $value := $sweep.scope }}
                - {{ printf "--scope=%s=%s" $key $value | quote }}
                {{- end }}
                {{- with .Values.settle }}
                - --settle={{ . }}
                {{- end }}
                {{- if $sweep.delete }}
                - --delete
                {{- end }}
              envFrom: {{ toJson $sweep.envFrom }}
              {{- include "bivy.container" . | nindent 14 }}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                {{- range $index, $file := $sweep.files }}
                - {name: files-{{ $index }}, mountPath: {{ quote $file.mountPath }}, readOnly: true}
                {{- end }}
          volumes:
            - {name: tmp, emptyDir: {}}
            - name: account
              projected:
                sources:
                  - serviceAccountToken: {path: token}
                  - configMap: {name: kube-root-ca.crt}
                  - downwardAPI:
                      items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
            {{- range $index, $file := $sweep.files }}
            - {name: files-{{ $index }}, secret: {secretName: {{ quote $file.secretName }}}}
            {{- end }}
{{- end }}
