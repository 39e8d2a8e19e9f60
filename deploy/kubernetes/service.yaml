# A service with its agent. It is the same for Go, Java and Rust, whose images differ only in their Dockerfiles.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 2
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders, spanfuzz: agent}
    spec:
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: orders
          image: registry.example/orders:instrumented
          env:
            - {name: SPANFUZZ_SERVICE, value: orders}
            - {name: SPANFUZZ_LISTEN, value: "0.0.0.0:7701"}
            - {name: SPANFUZZ_TLS_CERT, value: /run/spanfuzz/tls.crt}
            - {name: SPANFUZZ_TLS_KEY, value: /run/spanfuzz/tls.key}
            - name: SPANFUZZ_TOKEN
              valueFrom:
                secretKeyRef: {name: spanfuzz, key: token}
          ports:
            - {name: http, containerPort: 8080}
            - {name: agent, containerPort: 7701}
          readinessProbe:
            tcpSocket: {port: http}
          lifecycle:
            # The pod leaves the name, and caches forget it, before it ends. So its end is not taken for a crash.
            preStop:
              sleep: {seconds: 35}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /run/spanfuzz, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: spanfuzz
            defaultMode: 0440
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
---
apiVersion: v1
kind: Service
metadata:
  name: orders
spec:
  selector: {app: orders}
  ports:
    - {name: http, port: 8080}
