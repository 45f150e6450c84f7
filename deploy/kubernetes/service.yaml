apiVersion: v1
kind: Service
metadata:
  name: shaper
  labels: {app.kubernetes.io/name: shaper}
spec:
  selector: {app.kubernetes.io/name: shaper}
  ports:
    - {name: http, port: 8080, targetPort: http}
