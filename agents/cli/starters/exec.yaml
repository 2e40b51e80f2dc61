# Anything that a script can create and remove. Name it after $BIVY_UID.
# `bivy plugins exec` describes every field.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: scripted
spec:
  provider: exec
  ttl: 4h                          # it is destroyed after this
  config:
    create: [./env.sh, create]     # it may write JSON outputs to the file $BIVY_OUTPUTS
    destroy: [./env.sh, destroy]   # it must also succeed when there is nothing to remove
    # list: [./env.sh, list]       # a destroy ends only when this prints nothing
