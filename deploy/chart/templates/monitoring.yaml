{{- $name := include "slotwise.name" . }}
{{- $monitoring := .Values.monitoring }}
{{- $labels := merge (include "slotwise.labels" (list . "monitoring") | fromYaml) $monitoring.labels }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  # The alerts take all processes of one cluster to be one job.
  jobLabel: app.kubernetes.io/part-of
  selector:
    matchLabels:
      app.kubernetes.io/part-of: {{ $name }}
  endpoints:
    - port: http
      interval: {{ $monitoring.interval }}
      authorization:
        credentials: {name: {{ include "slotwise.secret" . | quote }}, key: password}
      relabelings:
        # A pod's address changes at each restart.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
      {{- with .Values.tls.existingSecret }}
      scheme: https
      tlsConfig:
        serverName: {{ $name }}.{{ include "slotwise.domain" $ }}
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
      {{- end }}
{{- end }}
{{- if $monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  {{- $ours := printf "job=%q, namespace=%q" $name .Release.Namespace }}
  {{- .Files.Get "files/alerts.yaml" | replace `job="slotwise"` $ours | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  slotwise.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
