# A folder and a process on this machine. It needs no cloud account.
# `bivy plugins local` describes every field.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: web
spec:
  provider: local
  ttl: 4h                          # it is destroyed after this
  config:
    files:
      index.html: hello
    processes:
      - name: http
        listen: true               # it gets a free port in $PORT, and is ready once it accepts
        command: [sh, -c, 'exec python3 -m http.server "$PORT" --bind 127.0.0.1']
