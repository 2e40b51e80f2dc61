apiVersion: v2
name: app
description: A chart with a definition and hooks. It starts no pod, so it needs no node.
version: 0.1.0
