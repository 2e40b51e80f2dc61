# A web server that boots from a volume and has a data disk, behind an Octavia load balancer.
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: stack
spec:
  provider: openstack
  ttl: 2h
  config:
    network:
      cidr: 10.30.0.0/24
      dnsServers: [192.0.2.53]
      externalNetwork: public
    ingress:
      - {protocol: tcp, port: 30000, lastPort: 32767, from: 192.0.2.0/24}
    servers:
      - name: web
        image: tiny
        flavor: small
        zone: nova
        serverGroup: soft-anti-affinity
        bootVolume: {size: 1}
        volumes:
          - {name: data, size: 2}
    loadBalancer:
      floatingIp: true
      listeners:
        - {port: 80, targetPort: 8080, servers: web}
