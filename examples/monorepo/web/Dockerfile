FROM python:3.13-alpine
WORKDIR /app
COPY . .
USER nobody
CMD ["python", "server.py"]
