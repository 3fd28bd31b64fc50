{{- $collector := list . "collector" }}
{{- $name := printf "%s-collector" (include "airworthy.name" .) }}
{{- $listen := dict "grpc" (dict "listen" "0.0.0.0:9471" "advertise" (printf "%s.%s.svc:9471" $name .Release.Namespace)) "http" (dict "listen" "0.0.0.0:9470") }}
{{- $settings := mergeOverwrite $listen .Values.collector.settings }}
{{- if include "airworthy.siteCa" . }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- $names := list $name $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service) }}
{{- $_ := set $settings.http "names" (concat $names ($settings.http.names | default list) | uniq) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "airworthy.metadata" $collector | nindent 2 }}
data:
  collector.yaml: {{ toYaml $settings | quote }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "airworthy.metadata" $collector | nindent 2 }}
spec:
  type: {{ .Values.collector.serviceType }}
  selector:
    {{- include "airworthy.selector" $collector | nindent 4 }}
  ports:
    - { name: http, port: 9470, targetPort: http }
    - { name: agents, port: 9471, targetPort: agents }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "airworthy.metadata" $collector | nindent 2 }}
spec:
  # One collector owns its store. While it is away, agents spool.
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels:
      {{- include "airworthy.selector" $collector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "airworthy.selector" $collector | nindent 8 }}
      annotations:
        checksum/settings: {{ toYaml $settings | sha256sum }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: {{ include "airworthy.drains" . | default (include "airworthy.readsPods" .) | default "false" }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 9470
        runAsGroup: 9470
        fsGroup: 9470
        # Otherwise each start would open the keys to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.collector.nodeSelector }}
      tolerations: {{ toJson .Values.collector.tolerations }}
      containers:
        - name: collector
          image: {{ include "airworthy.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [collector]
          env:
            {{- if .Values.collector.caConfigMap }}
            - { name: NODE_EXTRA_CA_CERTS, value: /etc/airworthy-ca/ca.crt }
            {{- end }}
            {{- range .Values.collector.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 9470 }
            - { name: agents, containerPort: 9471 }
          {{- /* Not /readyz: with a full disk, the Service must still lead to the page and metrics that say so. */}}
          {{- $probe := dict "path" "/healthz" "port" "http" "scheme" (include "airworthy.scheme" . | upper) | toJson }}
          startupProbe: { httpGet: {{ $probe }}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 120 }
          livenessProbe: { httpGet: {{ $probe }}, periodSeconds: 30, timeoutSeconds: 20, failureThreshold: 6 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources: {{ toJson .Values.collector.resources }}
          volumeMounts:
            - { name: settings, mountPath: /etc/airworthy, readOnly: true }
            - { name: data, mountPath: /var/lib/airworthy }
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.collector.caConfigMap }}
            - { name: ca, mountPath: /etc/airworthy-ca, readOnly: true }
            {{- end }}
            {{- range .Values.collector.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
        {{- range .Values.collector.extraContainers }}
        - {{ toJson . }}
        {{- end }}
      volumes:
        - name: settings
          configMap: { name: {{ $name }} }
        - name: tmp
          emptyDir: {}
        {{- with .Values.collector.caConfigMap }}
        - name: ca
          configMap: { name: {{ quote . }} }
        {{- end }}
        {{- range .Values.collector.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.collector.storage.className }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.collector.storage.size }} }
