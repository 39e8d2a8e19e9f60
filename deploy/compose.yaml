# Three services and the fuzzer. Put your own services in place of these, and see docs/containers.md.
x-agent: &agent
  SPANFUZZ_LISTEN: 0.0.0.0:7701
  SPANFUZZ_TOKEN: ${SPANFUZZ_TOKEN:?set it to a secret, such as the output of openssl rand -hex 16}
  SPANFUZZ_TLS_CERT: /run/spanfuzz/tls.crt
  SPANFUZZ_TLS_KEY: /run/spanfuzz/tls.key

x-service: &service
  networks:
    default:
      # This one name has the address of every replica of every service.
      aliases: [agents]
  secrets:
    - {source: cert, target: /run/spanfuzz/tls.crt}
    - {source: key, target: /run/spanfuzz/tls.key}
  healthcheck:
    test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/8080"]
    interval: 2s
    retries: 60
  # The fuzzer may crash a service, and goes on when it is back.
  restart: unless-stopped

services:
  orders:
    <<: *service
    build: {context: orders, dockerfile: ../go.Dockerfile}
    environment: {<<: *agent, SPANFUZZ_SERVICE: orders}
    deploy: {replicas: 2}

  billing:
    <<: *service
    build: {context: billing, dockerfile: ../java.Dockerfile, args: {JAR: target/billing.jar}}
    environment: {<<: *agent, SPANFUZZ_SERVICE: billing}

  stock:
    <<: *service
    build: {context: stock, dockerfile: ../rust.Dockerfile, args: {PACKAGE: stock}}
    environment: {<<: *agent, SPANFUZZ_SERVICE: stock}

  fuzzer:
    image: spanfuzz
    profiles: [fuzz]
    depends_on:
      orders: {condition: service_healthy}
      billing: {condition: service_healthy}
      stock: {condition: service_healthy}
    environment: [SPANFUZZ_TOKEN]
    secrets:
      - {source: ca, target: /run/spanfuzz/ca.crt}
    volumes: [./fuzz:/work]
    # What follows `docker compose run fuzzer` takes the place of the command, and is added to this.
    entrypoint:
      - spanfuzz
      - run
      - --url=http://orders:8080
      - --agent=tls://agents:7701
      - --agent-ca=/run/spanfuzz/ca.crt
      - --seeds=seeds/traffic.har
      - --disposable
    command: [--time=10m]

secrets:
  ca: {file: tls/ca.crt}
  cert: {file: tls/tls.crt}
  key: {file: tls/tls.key}
