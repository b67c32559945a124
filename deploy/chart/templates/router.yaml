{{- $name := include "slotwise.name" . }}
{{- $role := list . "router" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "slotwise.labels" $role | nindent 4 }}
  {{- with .Values.router.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.router.service.type }}
  selector:
    {{- include "slotwise.selector" $role | nindent 4 }}
  ports:
    # Not the nodes' port, since a node may get a dead router's address before the Service knows.
    - {name: redis, port: 6379, targetPort: 7100}
---
# For Prometheus, so that a load balancer does not expose the metrics.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-router
  labels:
    {{- include "slotwise.labels" $role | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "slotwise.selector" $role | nindent 4 }}
  ports:
    - {name: http, port: 9121}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-router
  labels:
    {{- include "slotwise.labels" $role | nindent 4 }}
spec:
  replicas: {{ int .Values.router.count }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "slotwise.selector" $role | nindent 6 }}
  template:
    {{- include "slotwise.pod" (list . "router" .Values.router) | nindent 4 }}
      # Covers the sleep below and the router's --drain-timeout of 10 s.
      terminationGracePeriodSeconds: 30
      containers:
        - {{ include "slotwise.container" $role | indent 10 | trim }}
          args:
            - router
            - --coordinators=$(SLOTWISE_CLUSTER)
            - --bind=0.0.0.0
            - --port=7100
            - --http-port=9121
            {{- include "slotwise.options" (list "--" .Values.router.options) | trim | nindent 12 }}
          ports:
            - {name: redis, containerPort: 7100}
            - {name: http, containerPort: 9121}
          {{- include "slotwise.probes" . | nindent 10 }}
          # A router closes its port on SIGTERM, so the Service must have dropped it by then.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.router.resources }}
