# What ./dev demo claims from: a pool of servers that take two seconds to start.
apiVersion: bivy.dev/v1alpha1
kind: Pool
metadata:
  name: warm
spec:
  size: 1
  maxAge: 10m
  claimTtl: 10m
  resources:
    - metadata:
        name: server
      spec:
        provider: local
        config:
          processes:
            - name: slow
              command: [sh, -c, 'sleep 2; echo open; exec sleep 600']
              readyText: open
