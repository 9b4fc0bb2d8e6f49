FROM python:3.13-alpine
RUN apk add --no-cache postgresql-client
WORKDIR /app
COPY . .
USER nobody
CMD ["python", "server.py"]
