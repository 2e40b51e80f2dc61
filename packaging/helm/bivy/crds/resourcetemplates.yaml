apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcetemplates.bivy.dev
spec:
  group: bivy.dev
  scope: Namespaced
  names: {kind: ResourceTemplate, plural: resourcetemplates, singular: resourcetemplate}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Provider, type: string, jsonPath: .spec.template.spec.provider}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: The Resource to make for each ProvisioningRequest of the class NAME.bivy.dev.
          required: [spec]
          properties:
            spec:
              type: object
              required: [template]
              properties:
                template:
                  type: object
                  required: [spec]
                  properties:
                    metadata:
                      type: object
                      properties:
                        labels: {type: object, additionalProperties: {type: string}}
                        annotations: {type: object, additionalProperties: {type: string}}
                    spec:
                      type: object
                      description: The spec of a Resource. It gets the variables count, requests and parameters.
                      x-kubernetes-preserve-unknown-fields: true
                      required: [provider]
                      properties:
                        provider: {type: string}
                        vars: {type: object, x-kubernetes-preserve-unknown-fields: true}
