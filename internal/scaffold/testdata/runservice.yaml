apiVersion: iam.cnrm.cloud.google.com/v1beta1
kind: IAMServiceAccount
metadata:
  name: api-identity
spec:
  resourceID: svc-api
---
apiVersion: run.cnrm.cloud.google.com/v1beta1
kind: RunService
metadata:
  name: api-uat
  annotations:
    cnrm.cloud.google.com/deletion-policy: abandon
spec:
  resourceID: api
  location: us-central1
  projectRef:
    external: projects/acme-uat
  launchStage: GA
  ingress: INGRESS_TRAFFIC_INTERNAL_ONLY
  template:
    revision: api-blue
    containerConcurrency: 10
    timeout: 90s
    scaling:
      minInstanceCount: 3
      maxInstanceCount: 100
    serviceAccountRef:
      name: api-identity
    vpcAccess:
      connectorRef:
        external: projects/acme-uat/locations/us-central1/connectors/uat
      egress: ALL_TRAFFIC
    volumes:
      - name: cloudsql
        cloudSqlInstance:
          instances:
            - external: acme-uat:us-central1:main
            - name: reports
    containers:
      - image: localhost:5000/acme/api
        ports:
          - containerPort: 3000
            name: h2c
        resources:
          cpuIdle: true
          limits:
            cpu: "1"
            memory: 2Gi
        volumeMounts:
          - name: cloudsql
            mountPath: /cloudsql
        env:
          - name: AGENT
            value: "007"
          - name: DB_PASSWORD
            valueSource:
              secretKeyRef:
                secretRef:
                  external: projects/acme-uat/secrets/db
                versionRef:
                  external: projects/acme-uat/secrets/db/versions/4
  traffic:
    - type: TRAFFIC_TARGET_ALLOCATION_TYPE_REVISION
      revision: api-blue
      percent: 100
