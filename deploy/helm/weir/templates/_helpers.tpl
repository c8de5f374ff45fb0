{{/* Takes a list of the root and a component's name. */}}
{{- define "weir.labels" -}}
{{- dict "app.kubernetes.io/name" "weir" "app.kubernetes.io/instance" (first .).Release.Name "app.kubernetes.io/component" (last .) | toJson -}}
{{- end -}}

{{- define "weir.agentsNamespace" -}}
{{- .Values.agents.namespace | default (printf "%s-agents" .Release.Name) | quote -}}
{{- end -}}

{{- define "weir.tlsSecret" -}}
{{- .Values.tlsSecret | default (printf "%s-tls" .Release.Name) | quote -}}
{{- end -}}

{{/* With the next, this meets the `restricted` Pod Security level. */}}
{{- define "weir.pod" -}}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
# A Service called weir would otherwise set WEIR_* variables.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{- define "weir.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* Takes `workers` or `brokers`. */}}
{{- define "weir.claim" -}}
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .storage | quote }}}}
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end -}}
