# `helm uninstall` would leave both of these behind. bivy removes them.
apiVersion: v1
kind: Secret
metadata:
  name: "{{ .Release.Name }}-password"
  annotations: {helm.sh/hook: pre-install}
stringData:
  password: "{{ randAlphaNum 24 }}"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "{{ .Release.Name }}-installed"
  annotations: {helm.sh/hook: post-install}
data:
  chart: "{{ .Chart.Name }}-{{ .Chart.Version }}"
