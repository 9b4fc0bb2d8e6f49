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
    secrets:
      DATABASE_URL: {database: main}
databases:
  main: {}
hooks:
  migrate: {service: api, command: [sh, -c, 'psql "$DATABASE_URL" -1 -v ON_ERROR_STOP=1 -f schema.sql']}
  seed: {service: api, command: [sh, -c, 'psql "$DATABASE_URL" -1 -v ON_ERROR_STOP=1 -f seed.sql']}
