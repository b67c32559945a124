{{- if not .Values.auth.existingSecret }}
{{- $name := include "slotwise.name" . }}
{{- $password := randAlphaNum 32 | b64enc }}
{{- $new := dict "password" $password "accepted-passwords" $password "cluster-secret" (randAlphaNum 48 | b64enc) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels:
    {{- include "slotwise.labels" (list . "credentials") | nindent 4 }}
  annotations:
    # Like the volumes, it outlives `helm uninstall`.
    helm.sh/resource-policy: keep
data: {{ (lookup "v1" "Secret" .Release.Namespace $name).data | default $new | toJson }}
{{- end }}
