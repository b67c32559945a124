{{/* A Job that runs one command. Takes the root context, a name and Helm's events. It ends in the list of arguments. */}}
{{- define "slotwise.job" -}}
{{- $root := index . 0 }}{{ $role := index . 1 -}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "slotwise.name" $root }}-{{ $role }}
  labels:
    {{- include "slotwise.labels" (list $root $role) | nindent 4 }}
  annotations:
    helm.sh/hook: {{ index . 2 }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # The command is repeated until the cluster has formed.
  backoffLimit: 10
  template:
    {{- include "slotwise.pod" (list $root $role $root.Values.router) | nindent 4 }}
      restartPolicy: OnFailure
      containers:
        - {{ include "slotwise.container" (list $root $role) | indent 10 | trim }}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          args:
{{- end }}

{{- define "slotwise.settingNames" -}}
{{- range $name, $value := .Values.settings }}
{{- if not (kindIs "invalid" $value) }}{{ lower $name }} {{ end }}
{{- end }}
{{- end }}
