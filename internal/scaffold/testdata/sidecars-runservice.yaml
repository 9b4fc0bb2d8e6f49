apiVersion: secretmanager.cnrm.cloud.google.com/v1beta1
kind: SecretManagerSecret
metadata: {name: settings}
spec: {resourceID: shop-settings}
---
apiVersion: run.cnrm.cloud.google.com/v1beta1
kind: RunService
metadata:
  name: shop
spec:
  location: us-central1
  template:
    containers:
    - name: proxy
      image: envoyproxy/envoy:v1.31
      args: [--base-id, '${ID}']
      dependsOn: [cache]
      env:
      - {name: LEVEL, value: info}
      - {name: UPSTREAM, valueSource: {secretKeyRef: {secretRef: {external: upstream}, versionRef: {external: '2'}}}}
      resources: {cpuIdle: true, limits: {cpu: 500m, memory: 256Mi}}
      startupProbe: {httpGet: {path: /ready, port: 9901}}
      volumeMounts:
      - {name: certs, mountPath: /etc/tls}
      - {name: scratch, mountPath: /in}
    - name: app
      image: ghcr.io/acme/shop:v3
      dependsOn: [proxy]
      ports: [{containerPort: 3000}]
      volumeMounts:
      - {name: scratch, mountPath: /out}
      - {name: settings, mountPath: /etc/shop}
      - {name: media, mountPath: /media}
    - name: cache
      image: redis:8
      startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 240, timeoutSeconds: 240, failureThreshold: 1}
    volumes:
    - {name: media, gcs: {bucketRef: {external: media}}}
    - {name: scratch, emptyDir: {medium: MEMORY, sizeLimit: 64Mi}}
    - {name: settings, secret: {secretRef: {name: settings}}}
    - name: certs
      secret:
        secretRef: {external: projects/acme/secrets/tls}
        items:
        - {path: new.pem, versionRef: {external: latest}}
        - {path: old.pem, versionRef: {external: projects/acme/secrets/tls/versions/3}}
