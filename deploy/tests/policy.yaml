rules:
  - repositories: [acme/*]
    secrets: [preview-*]
