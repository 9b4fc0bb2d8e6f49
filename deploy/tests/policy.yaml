rules:
  - repositories: [acme/*]
    secrets: [preview-*]
    max_ttl: 45d
  - repositories: [acme-labs/*]
