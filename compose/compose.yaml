# Kafka, two Heeler workers and the demo fleet: docker compose -f compose/compose.yaml up --build
#
# No tokens are set here, for Heeler or for the broker, so everything listens on the host's loopback.
name: heeler

x-heeler: &heeler
  build:
    context: ..
    dockerfile: compose/Dockerfile
  network_mode: host
  cap_drop: [ALL]
  read_only: true
  tmpfs: [/tmp]

services:
  kafka:
    image: apache/kafka:4.0.2
    network_mode: host
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://127.0.0.1:${KAFKA_PORT:-9092},CONTROLLER://127.0.0.1:${CONTROLLER_PORT:-9093}
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:${CONTROLLER_PORT:-9093}
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0

  decide:
    <<: *heeler
    command: run --broker kafka://127.0.0.1:${KAFKA_PORT:-9092} --role decide --listen 127.0.0.1:${HEELER_PORT:-8470}
    depends_on: [kafka]
    restart: on-failure
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import httpx; httpx.get("http://127.0.0.1:${HEELER_PORT:-8470}/readyz", trust_env=False).raise_for_status()
      interval: 2s
      retries: 60

  detect:
    <<: *heeler
    command: run --broker kafka://127.0.0.1:${KAFKA_PORT:-9092} --role detect --listen 127.0.0.1:0
    depends_on: [kafka]
    restart: on-failure

  fleet:
    <<: *heeler
    command: demo --url http://127.0.0.1:${HEELER_PORT:-8470}
    depends_on:
      decide:
        condition: service_healthy
