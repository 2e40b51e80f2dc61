name: bivy
description: Creates or claims a test environment, exports its outputs, and destroys it when the job ends
branding: {icon: cloud, color: blue}
inputs:
  file:
    description: Manifests to create, one a line. With neither file nor pool, the action only installs bivy
  pool:
    description: A pool to claim from, in place of file
  vars:
    description: Values for the manifests' variables, one KEY=VALUE a line
  labels:
    description: Labels for every resource, one KEY=VALUE a line
  ttl:
    description: When a sweep may remove the environment if the job is lost, such as 2h
  timeout:
    description: How long the create or the claim may take. The default is 30m
  version:
    description: >-
      The release to install, such as v0.2.0. The default is a bivy that is on the PATH, or else the
      release that the action is pinned to
  download-url:
    description: A folder with the archive and SHA256SUMS, in place of the release
outputs:
  namespace:
    description: The environment's namespace
  outputs:
    description: A JSON object with each resource's outputs, without the secret ones
  artifacts:
    description: The folder in which hooks and later steps may leave files
runs:
  using: node24
  main: packaging/action/main.js
  post: packaging/action/post.js
  post-if: always()
