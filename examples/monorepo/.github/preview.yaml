services:
  web:
    build: web
    paths: ["web/**", "api/**", "!**/*.md"]
    env:
      API_URL: ${services.api.url}
  api:
    build: api
    paths: ["api/**", "!**/*.md"]
    fallback_url: https://api.staging.example.com
    cloud_sql: [acme-previews:us-central1:previews]
    env:
      PGHOST: /cloudsql/acme-previews:us-central1:previews
      PGUSER: previews
      PGDATABASE: app_${id}
    secrets:
      PGPASSWORD: preview-db-password
hooks:
  setup: {service: api, command: [sh, db.sh, setup]}
  migrate: {service: api, command: [sh, db.sh, migrate]}
  teardown: {service: api, command: [sh, db.sh, teardown]}
