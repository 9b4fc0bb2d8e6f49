apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  annotations:
    run.googleapis.com/ingress: internal-and-cloud-load-balancing
    run.googleapis.com/ingress-status: internal-and-cloud-load-balancing
    run.googleapis.com/invoker-iam-disabled: 'true'
    run.googleapis.com/minScale: '1'
  labels:
    cloud.googleapis.com/location: europe-west1
    team: checkout
  name: orders
  namespace: '271828182845'
spec:
  template:
    metadata:
      annotations:
        autoscaling.knative.dev/maxScale: '12'
        run.googleapis.com/client-name: gcloud
        run.googleapis.com/cloudsql-instances: acme-prod:europe-west1:orders, acme-prod:europe-west1:stock
        run.googleapis.com/cpu-throttling: 'false'
        run.googleapis.com/execution-environment: gen2
        run.googleapis.com/network-interfaces: '[{"network":"core","subnetwork":"apps","tags":["orders"]}]'
        run.googleapis.com/secrets: shared-1:projects/1234/secrets/mail
        run.googleapis.com/startup-cpu-boost: 'true'
        run.googleapis.com/vpc-access-egress: all-traffic
      labels:
        client.knative.dev/nonce: qwertyuiop
      name: orders-00041-kip
    spec:
      containerConcurrency: 40
      containers:
      - image: ghcr.io/acme/collector:2
        name: collector
      - args:
        - --greeting
        - ${USER} says hi
        command:
        - /orders
        env:
        - name: VERSION
          value: 1.10
        - name: EMPTY
        - name: CITY
          value: Zürich
        - name: PORT
          value: '5000'
        - name: DATABASE_URL
          value: postgres://orders:hunter2hunter2@db/orders
        - name: DB_PASSWORD
          valueFrom:
            secretKeyRef:
              key: latest
              name: orders-db
        - name: MAIL
          valueFrom:
            secretKeyRef:
              key: '3'
              name: shared-1
        image: europe-docker.pkg.dev/acme-prod/app/orders:v7@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
        livenessProbe:
          grpc:
            port: 5001
            service: orders
          periodSeconds: 30
        ports:
        - containerPort: 5000
          name: http1
        resources:
          limits:
            cpu: 2000m
            memory: 1Gi
        startupProbe:
          failureThreshold: 12
          httpGet:
            httpHeaders:
            - name: X-Probe
              value: startup
            path: /ready
            port: 5000
          initialDelaySeconds: 2
          periodSeconds: 5
          timeoutSeconds: 4
        volumeMounts:
        - mountPath: /certs
          name: certs
        workingDir: /srv
      serviceAccountName: orders@acme-prod.iam.gserviceaccount.com
      timeoutSeconds: 60
      volumes:
      - name: certs
        secret:
          secretName: orders-tls
  traffic:
  - percent: 90
    revisionName: orders-00040-zap
  - latestRevision: true
    percent: 10
