apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resources.bivy.dev
spec:
  group: bivy.dev
  scope: Namespaced
  names:
    kind: Resource
    plural: resources
    singular: resource
    categories: [bivy]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Provider, type: string, jsonPath: .spec.provider}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Blocked, type: string, jsonPath: '.status.conditions[?(@.type=="Blocked")].status'}
        - {name: Expires, type: string, jsonPath: .status.expires}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Job, type: string, jsonPath: .status.job, priority: 1}
        - name: Message
          type: string
          jsonPath: '.status.conditions[?(@.type=="Ready")].message'
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: A cloud environment that bivy creates, and destroys when this is deleted or expires.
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
              required: [provider]
              properties:
                provider:
                  type: string
                  description: The plugin that makes it.
                  minLength: 1
                  maxLength: 63
                dependsOn:
                  type: array
                  description: Resources that are ready before it starts, and outlive it.
                  items: {type: string}
                conflictsWith:
                  type: array
                  description: Resources that are never alive at the same time.
                  items: {type: string}
                ttl:
                  type: string
                  description: How long it may live, from the start of its creation, such as 90m, 2d or never. A new Resource with none gets 24h.
                  pattern: '^(([0-9]+(d|h|m|s|ms))+|never)$|\$\{'
                timeout:
                  type: string
                  description: How long one create may take. The default is 30m.
                  pattern: &duration '^([0-9]+(d|h|m|s|ms))+$|\$\{'
                onFailure:
                  type: string
                  description: Roll back (the default), or keep it to inspect and resume.
                  enum: [destroy, keep]
                destructionPolicy:
                  type: string
                  description: What the end of a test means for it. The default is onDeletion.
                  enum: [onDeletion, onTestSuccess, onTestCompletion, never]
                protected:
                  type: boolean
                  description: Safe from deletion, expiry and sweep.
                vars:
                  type: object
                  description: Values for ${var.NAME}.
                  x-kubernetes-preserve-unknown-fields: true
                hooks:
                  type: object
                  properties:
                    postCreate:
                      type: array
                      description: Commands to run in turn, in the agent's pod, before it is Ready. A failure fails the create.
                      items:
                        type: object
                        required: [name, command]
                        properties:
                          name: {type: string, minLength: 1, maxLength: 63}
                          command: {type: array, minItems: 1, items: {type: string}}
                          timeout: {type: string, pattern: *duration}
                    preDestroy:
                      type: array
                      description: Commands to run in turn, in the agent's pod, before anything is removed.
                      items:
                        type: object
                        required: [name, command]
                        properties:
                          name: {type: string, minLength: 1, maxLength: 63}
                          command: {type: array, minItems: 1, items: {type: string}}
                          timeout: {type: string, pattern: *duration}
                          onError: {type: string, enum: [continue, block]}
                agent:
                  type: object
                  description: The pods that create and destroy it.
                  properties:
                    image:
                      type: string
                      description: An image with bivy-kube on its PATH. The default is the chart's.
                    imagePullSecrets:
                      type: array
                      items: &named
                        type: object
                        required: [name]
                        properties:
                          name: &name
                            type: string
                            maxLength: 253
                            pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
                    serviceAccountName: *name
                    labels:
                      type: object
                      description: For its Jobs and their pods.
                      additionalProperties: {type: string}
                    annotations:
                      type: object
                      description: For its Jobs and their pods.
                      additionalProperties: {type: string}
                    env:
                      type: array
                      description: Variables that are no secret.
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, pattern: '^[-._a-zA-Z][-._a-zA-Z0-9]*$'}
                          value: {type: string}
                    envFrom:
                      type: array
                      description: Secrets whose keys become variables.
                      items:
                        type: object
                        required: [secretRef]
                        properties:
                          secretRef: *named
                    files:
                      type: array
                      description: Secrets whose keys become files in a directory.
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [mountPath]
                      items:
                        type: object
                        required: [secretName, mountPath]
                        properties:
                          secretName: *name
                          mountPath: {type: string, pattern: '^/[^:]+$'}
                config:
                  type: object
                  description: Checked by the agent against the provider's schema.
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                phase:
                  type: string
                  enum: [Pending, Creating, Ready, Failed, Destroying, Destroyed, Released]
                observedGeneration: {type: integer, format: int64}
                record:
                  type: string
                  description: The Secret in the controller's namespace that holds its journal.
                startedAt: {type: string, format: date-time}
                expires:
                  type: string
                  format: date-time
                  description: The expiry in force. Absent if there is none, or while it is held.
                endedAt: {type: string, format: date-time}
                scope:
                  type: object
                  description: Where it lives.
                  properties:
                    identity: {type: object, additionalProperties: {type: string}}
                    access: {type: object, additionalProperties: {type: string}}
                dependsOn:
                  type: array
                  description: What it stands on, including what its references imply.
                  items: {type: string}
                job:
                  type: string
                  description: The Job that is at work on it.
                blockers:
                  type: array
                  description: What stands in the way of its destroy, or was left in the cloud.
                  items:
                    type: object
                    properties:
                      kind: {type: string}
                      id: {type: string}
                      reason: {type: string}
                      advice: {type: string}
                eventCount: {type: integer, format: int64}
                mayBeAbandoned:
                  type: boolean
                  description: It was deleted without the annotation bivy.dev/abandon, which counts from now on.
                conditions:
                  type: array
                  description: Ready, Failed, Blocked and SpecApplied. A member of a pool may also have Drifted.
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
