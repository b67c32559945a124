{{- $name := print (include "slotwise.name" .) "-node" }}
{{- $role := list . "node" }}
{{- if and (eq .Values.durability "replicated") (lt (int .Values.replicas) 1) }}
{{- fail "durability replicated needs replicas" }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "slotwise.labels" $role | nindent 4 }}
spec:
  clusterIP: None
  # A node becomes ready only after the others have reached it by its name.
  publishNotReadyAddresses: true
  selector:
    {{- include "slotwise.selector" $role | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
    - {name: grpc, port: 16379}
    - {name: http, port: 9121}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels:
    {{- include "slotwise.labels" $role | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ mul .Values.shards (add1 .Values.replicas) }}
  # No node is ready until enough of them run. Updates still replace one pod at a time, and wait
  # until it is ready, which for a replica means in sync.
  podManagementPolicy: Parallel
  minReadySeconds: 2
  selector:
    matchLabels:
      {{- include "slotwise.selector" $role | nindent 6 }}
  template:
    {{- include "slotwise.pod" (list . "node" .Values.nodes) | nindent 4 }}
      terminationGracePeriodSeconds: {{ int .Values.nodes.terminationGracePeriodSeconds }}
      containers:
        - {{ include "slotwise.container" $role | indent 10 | trim }}
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: HOST
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # Kubernetes copies this label from the host since 1.35. Before, it is empty.
            - name: ZONE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['topology.kubernetes.io/zone']
          args:
            - node
            {{- $options := dict "bind" "0.0.0.0" "port" 6379 "http-port" 9121 "dir" "/data" "cluster-enabled" "yes" }}
            {{- if .Values.tls.existingSecret }}
            {{- $_ := set $options "port" 0 }}
            {{- $options = merge $options (dict "tls-port" 6379 "tls-cluster" "yes" "tls-ca-cert-file" "/run/tls/ca.crt" "tls-cert-file" "/run/tls/tls.crt" "tls-key-file" "/run/tls/tls.key") }}
            {{- $_ = set $options "tls-auth-clients" .Values.tls.authClients }}
            {{- end }}
            {{- include "slotwise.options" (list "--" $options) | trim | nindent 12 }}
            - --coordinators
            - $(SLOTWISE_CLUSTER)
            - --cluster-announce-ip
            - $(POD).{{ $name }}.{{ include "slotwise.domain" . }}
            - --cluster-host
            - $(HOST)
            - --availability-zone
            - $(ZONE)
            {{- include "slotwise.options" (list "--" .Values.nodes.options) | trim | nindent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
            - {name: grpc, containerPort: 16379}
            - {name: http, containerPort: 9121}
          {{- include "slotwise.probes" . | nindent 10 }}
          resources: {{ toJson .Values.nodes.resources }}
  volumeClaimTemplates:
    - {{ include "slotwise.claim" .Values.nodes.storage | indent 6 | trim }}
