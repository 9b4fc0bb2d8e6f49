apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: shop
spec:
  template:
    metadata:
      annotations:
        run.googleapis.com/container-dependencies: '{"app":["proxy"],"proxy":["cache"]}'
        run.googleapis.com/secrets: tls-1:projects/acme/secrets/tls
    spec:
      containers:
      - name: proxy
        image: envoyproxy/envoy:v1.31
        args: [--base-id, '${ID}']
        env:
        - {name: LEVEL, value: info}
        - {name: UPSTREAM, valueFrom: {secretKeyRef: {name: upstream, key: '2'}}}
        resources: {limits: {cpu: 500m, memory: 256Mi}}
        startupProbe: {httpGet: {path: /ready, port: 9901}}
        volumeMounts:
        - {name: certs, mountPath: /etc/tls/, readOnly: true}
        - {name: scratch, mountPath: /in}
      - name: app
        image: ghcr.io/acme/shop:v3
        ports: [{containerPort: 3000}]
        volumeMounts:
        - {name: scratch, mountPath: /out}
        - {name: settings, mountPath: /etc/shop}
        - {name: media, mountPath: /media}
      - name: cache
        image: redis:8
        startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 240, timeoutSeconds: 240, failureThreshold: 1}
      volumes:
      - {name: media, csi: {driver: gcsfuse.run.googleapis.com, volumeAttributes: {bucketName: media}}}
      - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
      - {name: settings, secret: {secretName: shop-settings}}
      - name: certs
        secret:
          secretName: tls-1
          items: [{key: latest, path: new.pem}, {key: '3', path: old.pem}]
