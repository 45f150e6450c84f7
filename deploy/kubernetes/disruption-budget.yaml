apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shaper
  labels: {app.kubernetes.io/name: shaper}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: shaper}
