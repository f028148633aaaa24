# Two replicas, a Dask cluster, PostgreSQL and S3. Set the three secrets, then:
#   docker compose -f docker/compose.scale.yaml up --build --scale worker=4
x-s3: &s3
  AWS_ENDPOINT: http://s3:8333
  AWS_ALLOW_HTTP: "true"
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: detserve
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?}

x-detserve: &detserve
  build: ..
  restart: unless-stopped

services:
  api:
    <<: *detserve
    deploy:
      replicas: 2
    ports:
      - "8000-8001:8000"
    stop_grace_period: 15s
    environment:
      <<: *s3
      DETSERVE_API_KEYS: ${DETSERVE_API_KEYS:?}
      DETSERVE_DATABASE_URL: postgresql://detserve:${DATABASE_PASSWORD:?}@database/detserve
      DETSERVE_STORAGE_URL: s3://detserve
      DETSERVE_DASK_ADDRESS: tcp://scheduler:8786
      DETSERVE_WORKERS: "1"
    depends_on:
      database:
        condition: service_healthy
      bucket:
        condition: service_completed_successfully

  scheduler:
    <<: *detserve
    command: dask scheduler --no-dashboard
    healthcheck:
      disable: true

  worker:
    <<: *detserve
    command: dask worker tcp://scheduler:8786 --preload app.jobs.cluster --nthreads 1 --no-dashboard --local-directory /data
    environment: *s3
    healthcheck:
      disable: true

  database:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: detserve
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username detserve
      interval: 2s
      retries: 30

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -s3 -dir=/data -master.telemetry=false
    environment: *s3
    volumes:
      - objects:/data

  # A bucket is a folder of SeaweedFS's filer. This fails, and so is run again, until the filer is up.
  bucket:
    <<: *detserve
    restart: on-failure
    command:
      - python
      - -c
      - import httpx; assert httpx.post("http://s3:8888/buckets/detserve/").status_code in (201, 409)
    healthcheck:
      disable: true

volumes:
  database:
  objects:
