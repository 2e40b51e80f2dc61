# OpenStack servers on a network of their own.
# `bivy plugins openstack` describes every field.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: servers
spec:
  provider: openstack
  ttl: 4h                          # it is destroyed after this
  config:
    # cloud: my-cloud              # an entry of clouds.yaml; without it, OS_CLOUD or OS_*
    network:
      externalNetwork: public      # for the router and floating IPs
    ingress:
      - {protocol: tcp, port: 22, from: 192.0.2.0/24}    # put your own addresses here
    servers:
      - {name: main, image: ubuntu-24.04, flavor: m1.small, floatingIp: true}
