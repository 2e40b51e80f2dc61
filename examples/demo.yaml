# What ./dev demo creates: a backend that is slow to start, and a web server that waits for it.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: backend
spec:
  provider: local
  ttl: 10m
  config:
    files:
      public/index.html: |
        hello from bivy
      # The demo holds it back with a file, so that the kill always lands half-way.
      start.sh: |
        echo "warming up as pid $$"
        while [ -e "$DEMO_HOLD" ]; do sleep 0.1; done
        echo "open for business"
        exec sleep 600
    processes:
      - name: db
        command: [sh, start.sh]
        readyText: open for business
---
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: web
spec:
  provider: local
  ttl: 10m
  config:
    processes:
      - name: http
        listen: true
        command: [sh, -c, 'exec python3 -m http.server "$PORT" --bind 127.0.0.1 --directory "$0"', "${backend.directory}/public"]
