# Ollama on an Intel GPU, with Open WebUI. Settings go in .env: see .env.example.
name: ollama-sycl

services:
  ollama:
    image: "${OLLAMA_IMAGE:-@IMAGE@}"
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    devices:
      - "${GPU_DEVICE:-@DEVICE@}:${GPU_DEVICE:-@DEVICE@}"
    group_add:
      - "${GPU_GROUP:-@GROUP@}"
    @SETTINGS@
      OLLAMA_SYCL_DEVICE: "${OLLAMA_SYCL_DEVICE:-@CHOICE@}"
      # Ollama takes an empty value for its default.
      OLLAMA_CONTEXT_LENGTH: "${OLLAMA_CONTEXT_LENGTH:-@CONTEXT@}"
      OLLAMA_NUM_PARALLEL: "${OLLAMA_NUM_PARALLEL:-}"
      OLLAMA_MAX_LOADED_MODELS: "${OLLAMA_MAX_LOADED_MODELS:-}"
      OLLAMA_KEEP_ALIVE: "${OLLAMA_KEEP_ALIVE:-}"
      OLLAMA_KV_CACHE_TYPE: "${OLLAMA_KV_CACHE_TYPE:-}"
      OLLAMA_DEBUG: "${OLLAMA_DEBUG:-}"
      # llama-server refuses an empty value, so this is passed on only where it is set.
      LLAMA_ARG_FIT_TARGET:
    ports:
      - host_ip: "${OLLAMA_ADDRESS:-127.0.0.1}"
        published: "${OLLAMA_PORT:-11434}"
        target: 11434
    volumes:
      @VOLUMES@
    # Podman ignores the health check of an OCI image.
    healthcheck:
      test: ["CMD", "ollama", "ps"]
      interval: 10s
      timeout: 10s
      start_period: 60s

  open-webui:
    image: "${WEBUI_IMAGE:-@WEBUI@}"
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      ollama:
        condition: service_healthy
    environment:
      OLLAMA_BASE_URL: http://ollama:11434
      # Without this, a new container makes a new key and signs everyone out.
      WEBUI_SECRET_KEY: "${WEBUI_SECRET_KEY:-}"
    ports:
      - host_ip: "${WEBUI_ADDRESS:-127.0.0.1}"
        published: "${WEBUI_PORT:-3000}"
        target: 8080
    volumes:
      - webui:/app/backend/data

volumes:
  models:
  kernel-cache:
  webui:
