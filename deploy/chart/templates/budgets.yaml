{{- range $role := list "node" "coordinator" "router" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "slotwise.name" $ }}-{{ $role }}
  labels:
    {{- include "slotwise.labels" (list $ $role) | nindent 4 }}
spec:
  # Roles change, so any two nodes may be the two members of one shard.
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "slotwise.selector" (list $ $role) | nindent 6 }}
{{- end }}
