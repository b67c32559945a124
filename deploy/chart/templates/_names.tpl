{{/* Short enough that a StatefulSet's revision label fits, with "-coordinator" and a hash added. */}}
{{- define "slotwise.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-slotwise") (contains "slotwise" .Release.Name) }}
{{- if gt (len $name) 40 }}{{ fail (printf "the name %s has more than 40 characters; choose a shorter release name" $name) }}{{ end }}
{{- $name }}
{{- end }}

{{- define "slotwise.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "slotwise.secret" -}}
{{ .Values.auth.existingSecret | default (include "slotwise.name" .) }}
{{- end }}

{{- define "slotwise.coordinators" -}}
{{- $set := print (include "slotwise.name" .) "-coordinator" }}
{{- range $index := until (int .Values.coordinators.count) }}
{{- if $index }},{{ end }}{{ $set }}-{{ $index }}.{{ $set }}.{{ include "slotwise.domain" $ }}:7101
{{- end }}
{{- end }}

{{/* These two take the root context and a role. */}}
{{- define "slotwise.selector" -}}
app.kubernetes.io/name: slotwise
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "slotwise.labels" -}}
{{ include "slotwise.selector" . }}
app.kubernetes.io/part-of: {{ include "slotwise.name" (first .) }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}
