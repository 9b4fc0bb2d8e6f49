services:
  web:
    image: us-docker.pkg.dev/acme/app/web:${sha}
