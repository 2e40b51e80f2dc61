apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: testsuites.app.example.com}
spec:
  group: app.example.com
  scope: Namespaced
  names: {kind: TestSuite, plural: testsuites}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                settings: {type: string}
