# Every pod accepts jobs, and the routes spread over the pods. Needs Kubernetes 1.30 or later.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shaper
  labels: {app.kubernetes.io/name: shaper}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: shaper}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shaper}
    spec:
      # Longer than the preStop sleep and shutdown_grace together.
      terminationGracePeriodSeconds: 40
      # The Service would add SHAPER_PORT and others, which look like settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: shaper}
      containers:
        - name: shaper
          image: registry.example/shaper:1 # yours, built from the Dockerfile
          args: [serve, --config, /etc/shaper/shaper.yaml]
          ports:
            - {name: http, containerPort: 8080}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            # Where other pods pass proxied calls. With IPv6, write http://[$(POD_IP)]:8080.
            - name: SHAPER_ADVERTISE_URL
              value: http://$(POD_IP):8080
          envFrom:
            - secretRef: {name: shaper}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          # /healthz does not ask the store, so an outage of that restarts nothing.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Time for the Service to stop sending producers here.
            preStop:
              sleep: {seconds: 5}
          # No CPU limit: slots that are missed while the pod is throttled are never made up.
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # No subPath, which would never see a change.
            - {name: config, mountPath: /etc/shaper, readOnly: true}
            # The answers to a large batch wait in a temporary file.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: shaper}
        - name: tmp
          emptyDir: {}
