# The name `agents`, which has the address of every ready pod with the label below, and who may dial them.
apiVersion: v1
kind: Service
metadata:
  name: agents
spec:
  clusterIP: None
  selector:
    spanfuzz: agent
  ports:
    - {name: agent, port: 7701}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agents
spec:
  podSelector:
    matchLabels: {spanfuzz: agent}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {spanfuzz: fuzzer}
      ports:
        - {port: 7701}
    # A policy closes what it does not name. Leave this rule out if policies of your own cover these pods.
    - ports:
        - {port: 1, endPort: 7700}
        - {port: 7702, endPort: 65535}
