# Three shards with a replica each, three coordinators and a router, each in its own container.
# docs/containers.md says how to make the two files in credentials/.
name: slotwise

x-process: &process
  image: slotwise
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # A node saves its data before it exits.
  stop_grace_period: 2m
  secrets: [password, cluster-secret]
  environment:
    SLOTWISE_CLUSTER: coordinator-1:7101,coordinator-2:7101,coordinator-3:7101
    SLOTWISE_PASSWORD_FILE: /run/secrets/password
    SLOTWISE_SECRET_FILE: /run/secrets/cluster-secret

# Each service's own command is added to one of these.
x-coordinator: &coordinator
  <<: *process
  entrypoint: >-
    slotwise coordinator --bind 0.0.0.0 --http-port 9121
    --peers coordinator-1:7101,coordinator-2:7101,coordinator-3:7101
    --shards 3 --replicas 1 --fast-failover no

x-node: &node
  <<: *process
  entrypoint: >-
    slotwise node --bind 0.0.0.0 --port 6379 --http-port 9121 --appendonly yes
    --cluster-enabled yes --coordinators coordinator-1:7101,coordinator-2:7101,coordinator-3:7101

services:
  router:
    <<: *process
    command: >-
      router --bind 0.0.0.0 --port 6379 --http-port 9121
      --coordinators coordinator-1:7101,coordinator-2:7101,coordinator-3:7101
    ports: ["127.0.0.1:6379:6379"]
    # Makes `docker compose up --wait` wait for the whole cluster.
    healthcheck:
      test: slotwise status --check && redis-cli -e dbsize
      interval: 10s
      start_period: 1m

  coordinator-1:
    <<: *coordinator
    command: --address coordinator-1:7101
    volumes: ["coordinator-1:/data"]

  coordinator-2:
    <<: *coordinator
    command: --address coordinator-2:7101
    volumes: ["coordinator-2:/data"]

  coordinator-3:
    <<: *coordinator
    command: --address coordinator-3:7101
    volumes: ["coordinator-3:/data"]

  node-1:
    <<: *node
    command: --cluster-announce-ip node-1
    volumes: ["node-1:/data"]

  node-2:
    <<: *node
    command: --cluster-announce-ip node-2
    volumes: ["node-2:/data"]

  node-3:
    <<: *node
    command: --cluster-announce-ip node-3
    volumes: ["node-3:/data"]

  node-4:
    <<: *node
    command: --cluster-announce-ip node-4
    volumes: ["node-4:/data"]

  node-5:
    <<: *node
    command: --cluster-announce-ip node-5
    volumes: ["node-5:/data"]

  node-6:
    <<: *node
    command: --cluster-announce-ip node-6
    volumes: ["node-6:/data"]

volumes:
  coordinator-1:
  coordinator-2:
  coordinator-3:
  node-1:
  node-2:
  node-3:
  node-4:
  node-5:
  node-6:

secrets:
  password:
    file: credentials/password
  cluster-secret:
    file: credentials/cluster-secret
