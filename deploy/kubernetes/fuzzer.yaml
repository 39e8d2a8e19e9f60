# An hour of the campaign. The out folder is on a volume, so the next job goes on where this one ends.
apiVersion: batch/v1
kind: Job
metadata:
  name: spanfuzz
spec:
  # Findings end the job with exit code 1, which is no reason to run it again.
  backoffLimit: 0
  template:
    metadata:
      labels: {spanfuzz: fuzzer}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: spanfuzz
          image: registry.example/spanfuzz:0.1.0
          args:
            - run
            - --url=http://orders:8080
            - --agent=tls://agents:7701
            - --agent-ca=/run/spanfuzz/ca.crt
            - --seeds=seeds/traffic.har
            - --time=1h
          env:
            - name: SPANFUZZ_TOKEN
              valueFrom:
                secretKeyRef: {name: spanfuzz, key: token}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: seeds, mountPath: /work/seeds, readOnly: true}
            - {name: ca, mountPath: /run/spanfuzz, readOnly: true}
      volumes:
        - name: work
          persistentVolumeClaim: {claimName: spanfuzz}
        - name: seeds
          configMap: {name: spanfuzz-seeds}
        - name: ca
          secret:
            secretName: spanfuzz
            items: [{key: ca.crt, path: ca.crt}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: spanfuzz
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
