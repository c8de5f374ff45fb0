# Three brokers and two workers. On one machine they share its fate, so this is for trying a cluster out.
#
#   ./make-secrets.sh secrets nats-1 nats-2 nats-3
#   docker compose up --build --wait

name: weir

x-broker: &broker
  image: docker.io/library/nats:2.15.1-alpine
  command: [--config, nats.conf]
  working_dir: /etc/weir
  env_file: secrets/nats.env
  restart: unless-stopped
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    interval: 5s
    start_period: 2m

x-worker: &worker
  build: {context: .., dockerfile: deploy/Dockerfile}
  env_file: secrets/weir.env
  restart: unless-stopped
  # weir waits up to 25 seconds for the calls in flight.
  stop_grace_period: 40s
  depends_on:
    nats-1: {condition: service_healthy}
    nats-2: {condition: service_healthy}
    nats-3: {condition: service_healthy}

x-files:
  - &configuration ./nats/nats.conf:/etc/weir/nats.conf:ro
  - &tls ./secrets/tls:/etc/weir/tls:ro
  - &authority ./secrets/tls/ca.crt:/etc/weir/tls/ca.crt:ro

services:
  nats-1:
    <<: *broker
    environment: {NATS_NAME: nats-1, NATS_STORE: /store}
    volumes: [*configuration, *tls, "nats-1:/store"]
  nats-2:
    <<: *broker
    environment: {NATS_NAME: nats-2, NATS_STORE: /store}
    volumes: [*configuration, *tls, "nats-2:/store"]
  nats-3:
    <<: *broker
    environment: {NATS_NAME: nats-3, NATS_STORE: /store}
    volumes: [*configuration, *tls, "nats-3:/store"]
  weir-1:
    <<: *worker
    environment: {WEIR_HOST_NAME: weir-1, WEIR_NATS_CA: /etc/weir/tls/ca.crt}
    volumes: [*authority, "weir-1:/var/lib/weir"]
    ports: ["127.0.0.1:8080:8080"]
  weir-2:
    <<: *worker
    environment: {WEIR_HOST_NAME: weir-2, WEIR_NATS_CA: /etc/weir/tls/ca.crt}
    volumes: [*authority, "weir-2:/var/lib/weir"]
    ports: ["127.0.0.1:8081:8080"]

volumes:
  nats-1:
  nats-2:
  nats-3:
  weir-1:
  weir-2:
