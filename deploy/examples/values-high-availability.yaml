# Two aggregators and an outside NATS of three servers with JetStream.
#
#   kubectl -n snug create secret generic nats --from-file=snug.creds --from-file=ca.crt
aggregator:
  replicas: 2
nats:
  url: tls://nats-0.nats.nats.svc:4222,tls://nats-1.nats.nats.svc:4222,tls://nats-2.nats.nats.svc:4222
  streamReplicas: 3
  secret:
    name: nats
    credsKey: snug.creds
    caKey: ca.crt
