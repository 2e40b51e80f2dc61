apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: claims.bivy.dev
spec:
  group: bivy.dev
  scope: Namespaced
  names: {kind: Claim, plural: claims, singular: claim, categories: [bivy]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Pool, type: string, jsonPath: .spec.pool}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Member, type: string, jsonPath: .status.member}
        - {name: Expires, type: string, jsonPath: .status.expires}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - name: Message
          type: string
          jsonPath: '.status.conditions[?(@.type=="Ready")].message'
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: One member of a Pool, which is destroyed when this is deleted or expires.
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63}
            spec:
              type: object
              required: [pool]
              x-kubernetes-validations:
                - rule: has(self.owner) == has(oldSelf.owner) && has(self.labels) == has(oldSelf.labels)
                  message: owner and labels cannot change; make another Claim
              properties:
                pool:
                  type: string
                  description: A Pool in the same namespace.
                  maxLength: 63
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                  x-kubernetes-validations: &immutable
                    - {rule: self == oldSelf, message: it cannot change; make another Claim}
                ttl:
                  type: string
                  description: How long it lasts from when it got its member, such as 90m or never. The default is the Pool's claimTtl.
                  pattern: '^(([0-9]+(d|h|m|s|ms))+|never)$'
                timeout:
                  type: string
                  description: How long it waits for a member. With 0s it does not wait, and by default it has no limit.
                  pattern: '^([0-9]+(d|h|m|s|ms))+$'
                owner:
                  type: string
                  description: For the label bivy.dev/owner in the member's marks. The default is the Claim's name.
                  maxLength: 253
                  x-kubernetes-validations: *immutable
                labels:
                  type: object
                  description: Added to the member's marks in the cloud.
                  maxProperties: 50
                  additionalProperties: {type: string, maxLength: 63}
                  x-kubernetes-validations: *immutable
            status:
              type: object
              properties:
                phase: {type: string, enum: [Pending, Ready, Failed]}
                member: {type: string}
                expires: {type: string, format: date-time}
                resources:
                  type: array
                  description: The names of the member's Resources.
                  items: {type: string}
                secrets:
                  type: array
                  description: The Secrets with their outputs, in the same order.
                  items: {type: string}
                destructionPolicy:
                  type: string
                  description: What the end of a test means for it, from the policies of its Resources.
                conditions:
                  type: array
                  description: Ready and Failed.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
