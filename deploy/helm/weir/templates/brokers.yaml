{{- if .Values.brokers.enabled -}}
{{- $labels := include "weir.labels" (list . "broker") -}}
{{- $name := printf "%s-nats" .Release.Name -}}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}, labels: {{ $labels }}}
data:
  nats.conf: {{ .Files.Get "nats.conf" | toJson }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}, labels: {{ $labels }}}
spec:
  clusterIP: None
  # None is ready before they have found each other.
  publishNotReadyAddresses: true
  selector: {{ $labels }}
  ports: [{name: clients, port: 4222}, {name: routes, port: 6222}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: {{ $name }}, labels: {{ $labels }}}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {{ $labels }}}
---
# The monitoring port has no password, and is left to the node's probes.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: {{ $name }}, labels: {{ $labels }}}
spec:
  podSelector: {matchLabels: {{ $labels }}}
  ingress:
    - ports: [{port: 4222}]
    - ports: [{port: 6222}]
      from: [{podSelector: {matchLabels: {{ $labels }}}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ $name }}, labels: {{ $labels }}}
spec:
  replicas: 3
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata:
      labels: {{ $labels }}
      annotations: {checksum/configuration: {{ .Files.Get "nats.conf" | sha256sum | quote }}}
    spec:
      {{- include "weir.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      {{- if .Values.brokers.onSeparateNodes }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {{ $labels }}}}
      {{- end }}
      containers:
        - name: nats
          image: {{ quote .Values.brokers.image }}
          {{- include "weir.container" . | nindent 10 }}
          args: [--config, /etc/weir/nats/nats.conf]
          workingDir: /etc/weir
          envFrom:
            - secretRef: {name: {{ .Values.brokers.secret | default $name | quote }}}
          env:
            - {name: NATS_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NATS_STORE, value: /store}
          ports: [{name: clients, containerPort: 4222}, {name: routes, containerPort: 6222}]
          resources: {{ toJson .Values.brokers.resources }}
          # Ready means that its streams are up to date, so a rolling update never takes the quorum.
          readinessProbe: {httpGet: {path: /healthz, port: 8222}, periodSeconds: 5, timeoutSeconds: 4}
          startupProbe: {httpGet: {path: "/healthz?js-enabled-only=true", port: 8222}, failureThreshold: 360}
          # A broker turns JetStream off when its disk is full, and only a restart turns it on again.
          livenessProbe: {httpGet: {path: "/healthz?js-enabled-only=true", port: 8222}, timeoutSeconds: 5}
          volumeMounts:
            - {name: data, mountPath: /store}
            - {name: configuration, mountPath: /etc/weir/nats, readOnly: true}
            - {name: tls, mountPath: /etc/weir/tls, readOnly: true}
      volumes:
        - {name: configuration, configMap: {name: {{ $name }}}}
        - {name: tls, secret: {secretName: {{ include "weir.tlsSecret" . }}}}
  volumeClaimTemplates:
    - {{- include "weir.claim" .Values.brokers | nindent 6 }}
{{- end }}
