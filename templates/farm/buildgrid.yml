# BuildGrid for a small farm; docs/sharing.md has the commands. It listens on loopback, with no login.
server:
  - !channel
    address: "127.0.0.1:50051"
    insecure-mode: true

connections:
  - !sql-connection &database
    connection-string: postgresql://bgd@127.0.0.1/postgres

storages:
  - !disk-storage &blobs
    path: blobs

caches:
  - !lru-action-cache &results
    storage: *blobs
    max-cached-refs: 4096
    allow-updates: true

schedulers:
  - !sql-scheduler &scheduler
    sql: *database
    storage: *blobs
    action-cache: *results
    # A worker that is silent for this many seconds loses its step to another.
    bot-session-keepalive-timeout: 60
    # `bundle` asks buildbox's workers for these.
    property-set: !dynamic-property-set
      wildcard-property-keys: [unixUID, unixGID]

instances:
  - name: ""
    services:
      - !action-cache
        cache: *results
      - !execution
        scheduler: *scheduler
      - !cas
        storage: *blobs
      - !bytestream
        storage: *blobs

# Each step that waits or runs holds one.
thread-pool-size: 200
