# One machine. Read the key with: docker compose -f docker/compose.yaml exec detserve detserve key
services:
  detserve:
    build: ..
    ports:
      - "8000:8000"
    environment:
      - DETSERVE_API_KEYS
      - DETSERVE_WORKERS
    volumes:
      - data:/data
    stop_grace_period: 15s
    restart: unless-stopped

volumes:
  data:
