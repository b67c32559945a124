{{/* What all pods share. Takes the root context, a role and that role's values. */}}
{{- define "slotwise.pod" -}}
{{- $root := index . 0 }}{{ $role := index . 1 }}{{ $own := index . 2 -}}
metadata:
  labels:
    {{- include "slotwise.labels" (list $root $role) | nindent 4 }}
  {{- with $own.podAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  automountServiceAccountToken: false
  # Their names would start with SLOTWISE_, as our own variables do.
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  {{- with $root.Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- with $root.Values.priorityClassName }}
  priorityClassName: {{ quote . }}
  {{- end }}
  {{- with $own.nodeSelector }}
  nodeSelector: {{ toJson . }}
  {{- end }}
  {{- with $own.tolerations }}
  tolerations: {{ toJson . }}
  {{- end }}
  # The scheduler ignores both constraints below on hosts that have no zone.
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                {{- include "slotwise.selector" (list $root $role) | nindent 16 }}
  topologySpreadConstraints:
    {{- range $key, $rule := dict "kubernetes.io/hostname" $root.Values.spread.hosts "topology.kubernetes.io/zone" $root.Values.spread.zones }}
    - topologyKey: {{ $key }}
      maxSkew: 1
      whenUnsatisfiable: {{ $rule }}
      labelSelector:
        matchLabels:
          {{- include "slotwise.selector" (list $root $role) | nindent 10 }}
    {{- end }}
  volumes:
    - name: credentials
      secret:
        secretName: {{ include "slotwise.secret" $root | quote }}
        defaultMode: 0440
        items:
          - {key: accepted-passwords, path: accepted-passwords}
          - {key: cluster-secret, path: cluster-secret}
    {{- with $root.Values.tls.existingSecret }}
    - name: tls
      secret:
        secretName: {{ quote . }}
        defaultMode: 0440
    {{- end }}
{{- end }}

{{/* What all containers share. Takes the root context and a role. It ends in the list of variables. */}}
{{- define "slotwise.container" -}}
{{- $root := first . }}{{ $image := $root.Values.image -}}
name: {{ last . }}
image: {{ printf "%s:%s" (required "set image.repository to where you pushed the image" $image.repository) ($image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
# Whole volumes, since the kubelet never updates a subPath.
volumeMounts:
  - {name: credentials, mountPath: /run/credentials, readOnly: true}
  {{- if $root.Values.tls.existingSecret }}
  - {name: tls, mountPath: /run/tls, readOnly: true}
  {{- end }}
  {{- if has (last .) (list "node" "coordinator") }}
  - {name: data, mountPath: /data}
  {{- end }}
env:
  - {name: SLOTWISE_CLUSTER, value: {{ include "slotwise.coordinators" $root | quote }}}
  - {name: SLOTWISE_PASSWORD_FILE, value: /run/credentials/accepted-passwords}
  - {name: SLOTWISE_SECRET_FILE, value: /run/credentials/cluster-secret}
  {{- if $root.Values.tls.existingSecret }}
  - {name: SLOTWISE_TLS_CA_CERT_FILE, value: /run/tls/ca.crt}
  - {name: SLOTWISE_TLS_CERT_FILE, value: /run/tls/tls.crt}
  - {name: SLOTWISE_TLS_KEY_FILE, value: /run/tls/tls.key}
  - {name: SLOTWISE_TLS_AUTH_CLIENTS, value: {{ include "slotwise.word" $root.Values.tls.authClients }}}
  {{- end }}
{{- end }}

{{- define "slotwise.probes" -}}
{{- $scheme := ternary "HTTPS" "HTTP" (not (empty .Values.tls.existingSecret)) -}}
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 2
  timeoutSeconds: 2
# A minute, which is twice a node's stall-timeout. Failovers do not wait for it.
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{- define "slotwise.claim" -}}
metadata:
  name: data
spec:
  accessModes: [ReadWriteOnce]
  {{- with .className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .size }}
{{- end }}

{{/*
A value as one argument. YAML reads a bare yes as a boolean, Helm prints a large number with an
exponent, and Kubernetes expands $(NAME).
*/}}
{{- define "slotwise.word" -}}
{{- if kindIs "bool" . }}{{ ternary "yes" "no" . | quote }}
{{- else if kindIs "string" . }}{{ replace "$" "$$" . | quote }}
{{- else }}{{ int64 . | quote }}
{{- end }}
{{- end }}

{{/* A map as arguments. Takes a prefix for the names, and the map. */}}
{{- define "slotwise.options" -}}
{{- range $name, $value := last . }}
{{- if not (kindIs "invalid" $value) }}
- {{ print (first $) $name | quote }}
- {{ include "slotwise.word" $value }}
{{- end }}
{{- end }}
{{- end }}
