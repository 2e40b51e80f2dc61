# The image of the controller, of the sweep, and of every agent that names no other.
image: localhost/bivy:dev
imagePullPolicy: IfNotPresent
# Names of Secrets. Agents look for them in their own namespace.
imagePullSecrets: []

# How long a call may take to show in a cloud, such as 60s. Empty: each provider's own.
settle: ""
# How long a silent leader or agent keeps its work. Empty: 20s.
lease: ""
# Prefixes of variables that count as credentials, besides those of the built-in providers.
credentialVariables: []

# The controller's pods. One leads, and any others stand by.
replicas: 1
resources:
  requests: {cpu: 50m, memory: 64Mi}
nodeSelector: {}
tolerations: []
podLabels: {}
podAnnotations: {}

agent:
  # Empty: bivy-agent, which the controller makes in each namespace.
  serviceAccountName: ""
  # Laid over each agent's pod spec and container, such as nodeSelector and resources.
  pod: {}
  container: {}
  # For each agent's Job and pod, over those that keep mesh sidecars and autoscalers away.
  labels: {}
  annotations: {}

# Runs `bivy sweep` on a schedule, for what has lost its Resource.
sweep:
  enabled: false
  schedule: "17 * * * *"
  # With none, it covers every provider that has credentials.
  providers: []
  # Every enabled region, in place of a scope such as {region: us-west-2}.
  allRegions: false
  scope: {}
  # With false it only lists.
  delete: true
  # Credentials, from the release's namespace. As in spec.agent of a Resource.
  envFrom: []
  files: []
  # For its Jobs and pods, as for agents.
  labels: {}
  annotations: {}
  # For the account bivy-sweep, such as the annotation eks.amazonaws.com/role-arn.
  serviceAccount:
    labels: {}
    annotations: {}
