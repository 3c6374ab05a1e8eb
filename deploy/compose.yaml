# A sandbox: the service, a worker, PostgreSQL, and HAPI FHIR with replayed stays. It is not for real patients.
#
#   STAYS=/path/to/physionet2019 docker compose --file deploy/compose.yaml up --build
#
# The board is then at http://localhost:8000. `--no-auth` works only on loopback, so the service shares the host's
# network, and every port is bound to 127.0.0.1.
name: sepsis-cds

# It names no image, because Compose fails when several services build one tag at once. Each gets a tag of its own,
# and they share the layers.
x-service: &service
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args: { EXTRAS: "postgresql,training" }
  network_mode: host
  read_only: true
  tmpfs: [/tmp]
  environment:
    SEPSIS_CDS_HOST: 127.0.0.1
    SEPSIS_CDS_FHIR_URL: http://127.0.0.1:8080/fhir
    SEPSIS_CDS_DATABASE_URL: postgresql://sepsis:sandbox@127.0.0.1:5433/sepsis
    SEPSIS_CDS_ROUND_SECONDS: "30"
    SEPSIS_CDS_WRITE_BACK: "true"

services:
  postgres:
    image: postgres:17
    environment: { POSTGRES_USER: sepsis, POSTGRES_PASSWORD: sandbox }
    ports: ["127.0.0.1:5433:5432"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sepsis]
      interval: 2s
      retries: 30

  hapi:
    image: hapiproject/hapi:v8.8.0-1
    ports: ["127.0.0.1:8080:8080"]

  replay:
    <<: *service
    command: [replay, /stays, --to, "http://127.0.0.1:8080/fhir", --stays, "12"]
    volumes: ["${STAYS:?set STAYS to a folder of PhysioNet 2019 stays}:/stays:ro"]
    depends_on: [hapi]
    restart: on-failure # until HAPI answers; loading a stay again makes no duplicate

  serve:
    <<: *service
    command: [serve, --no-auth, --port, "8000"]
    depends_on: { postgres: { condition: service_healthy } }
    restart: unless-stopped

  worker:
    <<: *service
    command: [worker]
    depends_on: { postgres: { condition: service_healthy } }
    restart: unless-stopped
