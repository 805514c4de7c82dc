# Prometheus rules for the jobs keyberg-hub, keyberg-reader and keyberg-sidecar. docs/how-to/alerts.md has the remedies.
# Sidecars come and go by the thousand, so no alert names a pod: each is for a job in a namespace.
groups:
  - name: keyberg
    rules:
      - alert: KeybergHubDown
        expr: max by (job, namespace) (up{job="keyberg-hub"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of the hub in {{ $labels.namespace }} answers"

      # Drop this rule where there is no hub.
      - alert: KeybergHubMissing
        expr: absent(up{job="keyberg-hub"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus finds no replica of the hub"

      - alert: KeybergReaderDown
        expr: max by (job, namespace) (up{job="keyberg-reader"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of the reader in {{ $labels.namespace }} answers"

      - alert: KeybergHubReplicaDown
        expr: count by (job, namespace) (up{job="keyberg-hub"} == 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Replicas of the hub in {{ $labels.namespace }} that do not answer: {{ $value }}"

      # Only what the callers cannot have caused.
      - alert: KeybergRequestsFailing
        expr: |
          sum by (job, namespace) (
            rate(keyberg_requests_total{outcome=~"PROVIDER_UNAVAILABLE|PROVIDER_DENIED|GATE_UNAVAILABLE|INTERNAL"}[5m])
          ) / sum by (job, namespace) (rate(keyberg_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} fails {{ $value | humanizePercentage }} of its requests"

      # A state is that of the last call, so an idle daemon keeps it long after an outage.
      - alert: KeybergProviderDown
        expr: |
          count by (job, namespace, provider) (
            keyberg_provider_state{state="down"} == 1
            and on (job, namespace, instance, provider) rate(keyberg_provider_calls_total{outcome!="OK"}[5m]) > 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} cannot reach {{ $labels.provider }}; daemons: {{ $value }}"

      # This also covers a login that cannot be renewed. Its mere expiry is harmless.
      - alert: KeybergProviderRefusing
        expr: |
          count by (job, namespace, provider) (
            keyberg_provider_state{state="refusing"} == 1
            and on (job, namespace, instance, provider) rate(keyberg_provider_calls_total{outcome!="OK"}[5m]) > 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} is refused by {{ $labels.provider }}; daemons: {{ $value }}"

      - alert: KeybergProviderSlow
        expr: |
          histogram_quantile(0.9,
            sum by (job, namespace, provider, le) (rate(keyberg_provider_call_duration_seconds_bucket[5m]))
          ) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} waits over a second for a tenth of its calls to {{ $labels.provider }}"

      - alert: KeybergAuditFailing
        expr: count by (job, namespace) (keyberg_audit_failing == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} cannot write its audit log; daemons: {{ $value }}"

      - alert: KeybergAuditLinesLost
        expr: sum by (job, namespace) (increase(keyberg_audit_lines_lost_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} has served requests that are not in its audit log"

      - alert: KeybergConfigNotApplied
        expr: count by (job, namespace) (keyberg_config_applied == 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} does not follow its config file; daemons: {{ $value }}"

      # Shorten the seven days where certificates are renewed later than that.
      - alert: KeybergCertificateExpiring
        expr: |
          min by (job, namespace, setting) (keyberg_credential_expiry_timestamp_seconds{kind="certificate"})
          - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} has under seven days left on the certificate of {{ $labels.setting }}"

      # The kubelet may replace a token only seconds before its end, and in a fleet some token is always that close.
      # So this counts those that had ended when they were scraped.
      - alert: KeybergTokenExpiring
        expr: |
          count by (job, namespace, setting) (
            keyberg_credential_expiry_timestamp_seconds{kind="token"}
            < timestamp(keyberg_credential_expiry_timestamp_seconds{kind="token"})
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} has a token for {{ $labels.setting }} that is not replaced; daemons: {{ $value }}"

      - alert: KeybergCallersUnknown
        expr: |
          sum by (job, namespace) (rate(keyberg_requests_total{outcome="UNAUTHENTICATED"}[5m]))
          / sum by (job, namespace) (rate(keyberg_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} cannot tell who sends {{ $value | humanizePercentage }} of its requests"

      - alert: KeybergQueueFull
        expr: sum by (job, namespace) (rate(keyberg_requests_total{outcome="QUEUE_FULL"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} refuses requests for lack of room"

      - alert: KeybergSourceFailing
        expr: max by (job, namespace, setting) (keyberg_source_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} cannot read {{ $labels.setting }}"

      - alert: KeybergIndexFailing
        expr: count by (job, namespace) (keyberg_index_failing == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} cannot refresh its index of tables; daemons: {{ $value }}"

      - alert: KeybergIndexStale
        expr: max by (job, namespace) (keyberg_index_stale) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} withholds tables' keys, since its index is too old"

      - alert: KeybergKeyShared
        expr: max by (job, namespace) (keyberg_index_findings{kind="shared"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} has keys that several tables hold: {{ $value }}"

      - alert: KeybergConnectionsRefused
        expr: sum by (job, namespace) (rate(keyberg_connections_refused_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} turns connections away at its limit"

      - alert: KeybergCacheTooSmall
        expr: |
          count by (job, namespace) (
            keyberg_cache_entries >= 0.95 * keyberg_cache_max_entries
            and rate(keyberg_cache_misses_total[5m]) > rate(keyberg_cache_hits_total[5m])
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} has a full cache that mostly misses; daemons: {{ $value }}"
