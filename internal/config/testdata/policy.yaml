rules:
  - repositories: [acme/*]
    secrets: [preview-*]
    service_accounts: [svc-*@acme-uat.iam.gserviceaccount.com]
    networks: [acme-*]
