services:
  backend:
    image: us-docker.pkg.dev/acme/app/backend:${sha}
    port: 5000
    command: [/app/server]
    args: [--retries, 007, "--self=${url}"]
    env:
      VERSION: 1.10
      DEBUG: no
      GREETING: Grüße
      DATABASE: app_${id}
    secrets:
      DB_PASSWORD: preview-db-password
      API_KEY: preview-key:3
    cpu: 2
    memory: 1Gi
    cpu_idle: false
    cpu_boost: true
    concurrency: 40
    timeout: 90s
    min_instances: 1
    max_instances: 3
    ingress: load-balancer
    access: iap
    startup_probe:
      http:
        path: /ready
        port: 5001
        headers: {X-Pull: "${pr}", Accept: text/plain}
      initial_delay: 2s
      timeout: 3s
      period: 30s
      failure_threshold: 4
    liveness_probe:
      grpc: {}
    service_account: svc-api@acme-uat.iam.gserviceaccount.com
    vpc:
      connector: acme-svpc
      egress: all-traffic
    cloud_sql: [acme-previews:us-central1:acme-db]
  web:
    image: caddy:2
    env:
      API: ${services.backend.url}/v1
primary: web
when:
  drafts: true
  bots: ["dependabot[bot]"]
  label: preview
  base: [main]
ttl: 36h
wait: false
logs: false
