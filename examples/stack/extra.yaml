# Objects beside the chart. The second is of a kind that the chart defines.
apiVersion: v1
kind: ConfigMap
metadata: {name: nightly-settings, namespace: app}
data:
  retries: "3"
---
apiVersion: app.example.com/v1
kind: TestSuite
metadata: {name: nightly, namespace: app}
spec:
  settings: nightly-settings
