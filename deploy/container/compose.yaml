# A collector, Prometheus and Grafana on one Linux machine. All listen on its loopback, so no token is needed to read.
#   GRAFANA_PASSWORD=... AIRWORTHY_GRPC_LISTEN=0.0.0.0:9471 docker compose up -d --build
name: airworthy

x-service: &service
  network_mode: host
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  collector:
    <<: *service
    image: airworthy
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
    command: [collector]
    user: "9470:9470"
    init: true
    read_only: true
    tmpfs: [/tmp]
    environment:
      AIRWORTHY_GRPC_LISTEN: ${AIRWORTHY_GRPC_LISTEN:-127.0.0.1:9471}
      # These are passed on where they are set, for alerts and remote write.
      HTTPS_PROXY:
      NO_PROXY:
    volumes: ["collector:/var/lib/airworthy/collector"]

  # Replicates the store for a standby: docker compose --profile standby up -d, with REPLICAS and MACHINE set.
  litestream:
    <<: *service
    profiles: [standby]
    image: ${LITESTREAM_IMAGE:-litestream/litestream:0.5.10}
    command: [replicate]
    user: "9470:9470"
    read_only: true
    tmpfs: [/tmp]
    depends_on: [collector]
    environment:
      STATE_DIRECTORY: /var/lib/airworthy/collector
      REPLICAS:
      MACHINE:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
    volumes: ["../litestream/litestream.yml:/etc/litestream.yml:ro,z", "collector:/var/lib/airworthy/collector"]

  # This machine's own agent: docker compose --profile agent up -d, with AIRWORTHY_JOIN and BASE_IMAGE set.
  agent:
    profiles: [agent]
    image: airworthy-agent
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
      args:
        BASE_IMAGE: ${BASE_IMAGE:-debian:12-slim}
    command: [agent]
    restart: unless-stopped
    privileged: true
    network_mode: host
    pid: host
    ipc: host
    uts: host
    stop_grace_period: 60s
    ulimits: { memlock: -1 }
    environment:
      AIRWORTHY_JOIN: ${AIRWORTHY_JOIN:-}
    volumes: ["agent:/var/lib/airworthy/agent"]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

  prometheus:
    <<: *service
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes: ["../prometheus:/etc/prometheus:ro,z", "prometheus:/prometheus"]

  grafana:
    <<: *service
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana's admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/airworthy/cluster.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro,z
      - ../grafana/dashboards:/etc/grafana/dashboards/airworthy:ro,z
      - grafana:/var/lib/grafana

volumes: { collector: {}, agent: {}, prometheus: {}, grafana: {} }
