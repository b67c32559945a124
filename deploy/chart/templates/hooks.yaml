{{- $name := include "slotwise.name" . }}
{{- $policy := dict "durability" .Values.durability "failure-timeout" .Values.failureTimeout "fast-failover" .Values.fastFailover }}
{{- range $key, $_ := $policy }}
{{- if hasKey $.Values.settings $key }}{{ fail (printf "%s has a value of its own, outside settings" $key) }}{{ end }}
{{- end }}

{{- /* Before the StatefulSet shrinks, its last pods must have given up their slots. */}}
{{ include "slotwise.job" (list . "scale" "pre-upgrade,pre-rollback") }}
            - scale
            - --shards={{ int .Values.shards }}
            - --replicas={{ int .Values.replicas }}

{{ include "slotwise.job" (list . "set" "post-install,post-upgrade,post-rollback") }}
            - config
            - set
            - --
            {{- include "slotwise.options" (list "" $policy) | trim | nindent 12 }}
            {{- include "slotwise.options" (list "" .Values.settings) | trim | nindent 12 }}

{{- $earlier := lookup "v1" "ConfigMap" .Release.Namespace (print $name "-coordinator") }}
{{- $gone := dig "metadata" "annotations" "slotwise/settings" "" $earlier | splitList " " | compact }}
{{- range include "slotwise.settingNames" . | splitList " " }}{{ $gone = without $gone . }}{{ end }}
{{- with $gone }}

{{ include "slotwise.job" (list $ "unset" "post-upgrade") }}
            - config
            - unset
            {{- toYaml . | nindent 12 }}
{{- end }}
