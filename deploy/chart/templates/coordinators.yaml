{{- $name := print (include "slotwise.name" .) "-coordinator" }}
{{- $role := list . "coordinator" }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- if not (contains (include "slotwise.coordinators" $ | quote) (toJson .spec.template)) }}
{{- fail "coordinators.count and clusterDomain cannot be changed; restore a backup into a new release" }}
{{- end }}
{{- if ne (contains "SLOTWISE_TLS_CERT_FILE" (toJson .spec.template)) (not (empty $.Values.tls.existingSecret)) }}
{{- fail "TLS cannot be turned on or off in a running cluster; restore a backup into a new release" }}
{{- end }}
{{- end }}
# The coordinators read these only to found a cluster. They are kept out of the pod template, so
# that changing them restarts nothing.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels:
    {{- include "slotwise.labels" $role | nindent 4 }}
  annotations:
    # Lets the next upgrade unset those that are gone.
    slotwise/settings: {{ include "slotwise.settingNames" . | quote }}
data:
  SHARDS: {{ include "slotwise.word" .Values.shards }}
  REPLICAS: {{ include "slotwise.word" .Values.replicas }}
  DURABILITY: {{ include "slotwise.word" .Values.durability }}
  FAILURE_TIMEOUT: {{ include "slotwise.word" .Values.failureTimeout }}
  FAST_FAILOVER: {{ include "slotwise.word" .Values.fastFailover }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "slotwise.labels" $role | nindent 4 }}
spec:
  clusterIP: None
  # Coordinators are ready when they have a leader, and need each other's names to elect one.
  publishNotReadyAddresses: true
  selector:
    {{- include "slotwise.selector" $role | nindent 4 }}
  ports:
    - {name: sentinel, port: 7101}
    - {name: grpc, port: 17101}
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
  replicas: {{ int .Values.coordinators.count }}
  podManagementPolicy: Parallel
  minReadySeconds: 2
  selector:
    matchLabels:
      {{- include "slotwise.selector" $role | nindent 6 }}
  template:
    {{- include "slotwise.pod" (list . "coordinator" .Values.coordinators) | nindent 4 }}
      containers:
        - {{ include "slotwise.container" $role | indent 10 | trim }}
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          envFrom:
            - configMapRef: {name: {{ $name }}}
          args:
            - coordinator
            - --peers=$(SLOTWISE_CLUSTER)
            - --address=$(POD).{{ $name }}.{{ include "slotwise.domain" . }}:7101
            - --shards=$(SHARDS)
            - --replicas=$(REPLICAS)
            - --durability=$(DURABILITY)
            - --failure-timeout=$(FAILURE_TIMEOUT)
            - --fast-failover=$(FAST_FAILOVER)
            - --bind=0.0.0.0
            - --http-port=9121
            - --dir=/data
          ports:
            - {name: sentinel, containerPort: 7101}
            - {name: grpc, containerPort: 17101}
            - {name: http, containerPort: 9121}
          {{- include "slotwise.probes" . | nindent 10 }}
          resources: {{ toJson .Values.coordinators.resources }}
  volumeClaimTemplates:
    - {{ include "slotwise.claim" .Values.coordinators.storage | indent 6 | trim }}
