# The settings come from .env, which also needs a POSTGRES_PASSWORD. See docs/operations.md.
name: acuse

x-acuse: &acuse
  build: .
  env_file: .env
  environment: &settings
    DATABASE_URL: postgresql://acuse:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/acuse
    REDIS_URL: redis://redis:6379/0
  restart: unless-stopped
  # Time to finish the mail and the requests in hand.
  stop_grace_period: 30s
  depends_on:
    release: {condition: service_completed_successfully}
    redis: {condition: service_started}

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: acuse
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=acuse]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    # It holds nothing that cannot be rebuilt.
    command: [redis-server, --save, ""]
    restart: unless-stopped

  release:
    <<: *acuse
    command: [acuse, db, upgrade]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *acuse
    command: [acuse, web, --port, "8000"]
    # For a proxy on this machine, which ends TLS.
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: *acuse
    command: [acuse, worker]

  smtp:
    <<: *acuse
    command: [acuse, smtpd, --host, 0.0.0.0, --port, "2587"]
    # For apps on this machine. Before you open the port to others, put SMTPD_TLS_CERT and
    # SMTPD_TLS_KEY in place of SMTPD_ALLOW_PLAINTEXT, and mount their folder.
    ports: ["127.0.0.1:2587:2587"]
    environment:
      <<: *settings
      SMTPD_ALLOW_PLAINTEXT: "true"

volumes:
  postgres:
