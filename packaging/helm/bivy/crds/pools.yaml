apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.bivy.dev
spec:
  group: bivy.dev
  scope: Namespaced
  names: {kind: Pool, plural: pools, singular: pool, categories: [bivy]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.ready}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Size, type: integer, jsonPath: .spec.size}
        - {name: Max, type: integer, jsonPath: .status.max}
        - {name: Ready, type: integer, jsonPath: .status.ready}
        - {name: Filling, type: integer, jsonPath: .status.filling}
        - {name: Claimed, type: integer, jsonPath: .status.claimed}
        - {name: Leaving, type: integer, jsonPath: .status.leaving}
        - {name: Waiting, type: integer, jsonPath: .status.waiting}
        - {name: Failures, type: integer, jsonPath: .status.failures}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - name: Message
          type: string
          jsonPath: '.status.conditions[?(@.type=="Ready")].message'
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: Copies of a set of Resources that are kept ready for Claims.
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name:
                  type: string
                  maxLength: 63
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
            spec:
              type: object
              required: [size, resources]
              x-kubernetes-validations:
                - rule: '!has(self.max) || self.max >= self.size'
                  message: max must be at least the size
              properties:
                size:
                  type: integer
                  description: How many unclaimed members are ready or filling.
                  minimum: 0
                  maximum: 500
                max:
                  type: integer
                  description: The most members of any kind. The default is twice the size.
                  minimum: 1
                  maximum: 1000
                maxAge:
                  type: string
                  description: An unclaimed member is replaced at this age. The default is 12h.
                  pattern: &duration '^([0-9]+(d|h|m|s|ms))+$'
                claimTtl:
                  type: string
                  description: A Claim's ttl, unless it asks for another. The default is 2h.
                  pattern: *duration
                idleAfter:
                  type: string
                  description: With no Claim for this long, the pool empties until the next. The default is 1d.
                  pattern: *duration
                checkEvery:
                  type: string
                  description: How often a Job checks each unclaimed Resource against the cloud. The default is 5m.
                  pattern: *duration
                resources:
                  type: array
                  description: The Resources that a member consists of. They may leave out apiVersion and kind.
                  minItems: 1
                  maxItems: 100
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                phase:
                  type: string
                  enum: [Full, Filling, AtMax, BackingOff, Stopped, Idle, Deleted]
                observedGeneration: {type: integer, format: int64}
                max: {type: integer}
                ready: {type: integer}
                filling: {type: integer}
                claimed: {type: integer}
                leaving:
                  type: integer
                  description: Includes the members that are too old or of an earlier template.
                waiting: {type: integer, description: Claims that have no member yet.}
                failures: {type: integer, description: How many fills have failed in a row.}
                record:
                  type: object
                  description: The controller's own list of members and waiters.
                  x-kubernetes-preserve-unknown-fields: true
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
