apiVersion: v1
kind: ConfigMap
metadata:
  name: "{{ .Release.Name }}-settings"
data:
  database: "{{ .Values.database }}"
  bucket: "{{ .Values.bucket }}"
---
apiVersion: app.example.com/v1
kind: TestSuite
metadata:
  name: "{{ .Release.Name }}-smoke"
spec:
  settings: "{{ .Release.Name }}-settings"
