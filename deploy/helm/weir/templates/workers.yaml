{{- $labels := include "weir.labels" (list . "worker") -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .Release.Name }}, labels: {{ $labels }}}
automountServiceAccountToken: {{ .Values.agents.enabled }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}, labels: {{ $labels }}}
spec:
  selector: {{ $labels }}
  ports: [{name: http, port: 8080}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: {{ .Release.Name }}, labels: {{ $labels }}}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {{ $labels }}}
---
# Not a Deployment: a launch belongs to the host that began it, so a worker must keep its name.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ .Release.Name }}, labels: {{ $labels }}}
spec:
  replicas: {{ .Values.workers.replicas }}
  serviceName: {{ .Release.Name }}
  podManagementPolicy: Parallel
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      {{- include "weir.pod" . | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}
      # 5 seconds for the Service to drop the pod, and 25 for the calls in flight.
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {{ $labels }}}
      containers:
        - name: weir
          image: {{ required "set image to one that is built from deploy/Dockerfile" .Values.image | quote }}
          {{- include "weir.container" . | nindent 10 }}
          envFrom:
            - secretRef: {name: {{ .Values.workers.secret | default (printf "%s-worker" .Release.Name) | quote }}}
          env:
            - {name: WEIR_HOST_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: WEIR_NATS_CA, value: /etc/weir/tls/ca.crt}
            - {name: WEIR_AGENT_URL, value: "http://{{ .Release.Name }}.{{ .Release.Namespace }}.svc:8080"}
            {{- if .Values.agents.enabled }}
            - {name: WEIR_KUBERNETES, value: in-cluster}
            - {name: WEIR_KUBERNETES_NAMESPACE, value: {{ include "weir.agentsNamespace" . }}}
            {{- end }}
            {{- range $name, $value := .Values.workers.env }}
            - {name: {{ quote $name }}, value: {{ quote $value }}}
            {{- end }}
          ports: [{name: http, containerPort: 8080}]
          resources: {{ toJson .Values.workers.resources }}
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          # With an empty disk it answers nothing until it has read the whole log.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 1800}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          # An election among the brokers stalls every worker alike, and should not empty the Service.
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 4}
          volumeMounts:
            - {name: data, mountPath: /var/lib/weir}
            - {name: tls, mountPath: /etc/weir/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: tls
          secret: {secretName: {{ include "weir.tlsSecret" . }}, items: [{key: ca.crt, path: ca.crt}]}
  volumeClaimTemplates:
    - {{- include "weir.claim" .Values.workers | nindent 6 }}
