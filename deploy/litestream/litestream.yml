# Litestream 0.5 copies the collector's main database, and nothing else: no key and no sample.
# See docs/reference/standby.md. airworthy-litestream.service and compose.yaml set the variables.

# Litestream's own metrics, such as litestream_sync_error_count. None are served where this is empty.
addr: "${METRICS_ADDRESS}"

# At its default level it logs a line each second.
logging:
  level: warn

dbs:
  - path: "${STATE_DIRECTORY}/airworthy.db"
    replica:
      # Each machine writes a replica of its own, so that an old collector that returns cannot spoil the new one's.
      url: "${REPLICAS}/${MACHINE}"
      sync-interval: 1s
      # For an sftp:// URL:
      # key-path: /etc/airworthy/litestream.key
      # host-key: "ssh-ed25519 AAAA..."
