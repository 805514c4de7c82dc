# Run with: promtool test rules alerts_test.yaml
# Each test has series that must fire its alert, beside some that must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: "all replicas are down, and not just one"
    interval: 1m
    input_series:
      - series: 'up{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 0x30
      - series: 'up{job="keyberg-hub",namespace="kb",instance="b"}'
        values: 1x9 0x20
    alert_rule_test:
      - {alertname: KeybergHubDown, eval_time: 11m}
      - alertname: KeybergHubDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: keyberg-hub, namespace: kb}
            exp_annotations: {summary: "No replica of the hub in kb answers"}

  - name: "the last replica has gone"
    interval: 1m
    input_series:
      - series: 'up{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 1x9 stale
    alert_rule_test:
      - {alertname: KeybergHubMissing, eval_time: 14m}
      - alertname: KeybergHubMissing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: keyberg-hub}
            exp_annotations: {summary: "Prometheus finds no replica of the hub"}

  - name: "one reader is down, and then both"
    interval: 1m
    input_series:
      - series: 'up{job="keyberg-reader",namespace="kb",instance="a"}'
        values: 0x20
      - series: 'up{job="keyberg-reader",namespace="kb",instance="b"}'
        values: 1x9 0x10
    alert_rule_test:
      - {alertname: KeybergReaderDown, eval_time: 14m}
      - alertname: KeybergReaderDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: keyberg-reader, namespace: kb}
            exp_annotations: {summary: "No replica of the reader in kb answers"}

  - name: "a replica stays down, while a sidecar may"
    interval: 1m
    input_series:
      - series: 'up{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 0x30
      - series: 'up{job="keyberg-hub",namespace="kb",instance="b"}'
        values: 1x30
      - series: 'up{job="keyberg-sidecar",namespace="sales",instance="a"}'
        values: 0x30
    alert_rule_test:
      - {alertname: KeybergHubReplicaDown, eval_time: 14m}
      - alertname: KeybergHubReplicaDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: keyberg-hub, namespace: kb}
            exp_annotations: {summary: "Replicas of the hub in kb that do not answer: 1"}

  - name: "a tenth fail; a hundredth, or the callers' own mistakes, do not count"
    interval: 1m
    input_series:
      - series: 'keyberg_requests_total{job="keyberg-sidecar",namespace="sales",instance="a",outcome="OK"}'
        values: 0+90x30
      - series: 'keyberg_requests_total{job="keyberg-sidecar",namespace="sales",instance="b",outcome="PROVIDER_UNAVAILABLE"}'
        values: 0+10x30
      - series: 'keyberg_requests_total{job="keyberg-hub",namespace="kb",instance="a",outcome="OK"}'
        values: 0+49x30
      - series: 'keyberg_requests_total{job="keyberg-hub",namespace="kb",instance="a",outcome="DENIED"}'
        values: 0+50x30
      - series: 'keyberg_requests_total{job="keyberg-hub",namespace="kb",instance="a",outcome="INTERNAL"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: KeybergRequestsFailing, eval_time: 4m}
      - alertname: KeybergRequestsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: keyberg-sidecar, namespace: sales}
            exp_annotations: {summary: "keyberg-sidecar in sales fails 10% of its requests"}

  - name: "one alert for many sidecars, and none for an idle one or a passing error"
    interval: 1m
    input_series:
      - series: 'keyberg_provider_state{job="keyberg-sidecar",namespace="sales",instance="a",provider="hub",state="down"}'
        values: 1x30
      - series: 'keyberg_provider_calls_total{job="keyberg-sidecar",namespace="sales",instance="a",provider="hub",outcome="PROVIDER_UNAVAILABLE"}'
        values: 0+5x30
      - series: 'keyberg_provider_state{job="keyberg-sidecar",namespace="sales",instance="b",provider="hub",state="down"}'
        values: 1x30
      - series: 'keyberg_provider_calls_total{job="keyberg-sidecar",namespace="sales",instance="b",provider="hub",outcome="PROVIDER_UNAVAILABLE"}'
        values: 0+5x30
      - series: 'keyberg_provider_state{job="keyberg-sidecar",namespace="idle",instance="a",provider="hub",state="down"}'
        values: 1x30
      - series: 'keyberg_provider_calls_total{job="keyberg-sidecar",namespace="idle",instance="a",provider="hub",outcome="PROVIDER_UNAVAILABLE"}'
        values: 5x30
      - series: 'keyberg_provider_state{job="keyberg-sidecar",namespace="flaky",instance="a",provider="hub",state="down"}'
        values: 0x30
      - series: 'keyberg_provider_calls_total{job="keyberg-sidecar",namespace="flaky",instance="a",provider="hub",outcome="PROVIDER_UNAVAILABLE"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: KeybergProviderDown, eval_time: 4m}
      - alertname: KeybergProviderDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: keyberg-sidecar, namespace: sales, provider: hub}
            exp_annotations: {summary: "keyberg-sidecar in sales cannot reach hub; daemons: 2"}

  - name: "one alert for many sidecars, and none for an idle one or a passing error"
    interval: 1m
    input_series:
      - series: 'keyberg_provider_state{job="keyberg-sidecar",namespace="sales",instance="a",provider="hub",state="refusing"}'
        values: 1x30
      - series: 'keyberg_provider_calls_total{job="keyberg-sidecar",namespace="sales",instance="a",provider="hub",outcome="PROVIDER_DENIED"}'
        values: 0+5x30
      - series: 'keyberg_provider_state{job="keyberg-sidecar",namespace="sales",instance="b",provider="hub",state="refusing"}'
        values: 1x30
      - series: 'keyberg_provider_calls_total{job="keyberg-sidecar",namespace="sales",instance="b",provider="hub",outcome="PROVIDER_DENIED"}'
        values: 0+5x30
      - series: 'keyberg_provider_state{job="keyberg-sidecar",namespace="idle",instance="a",provider="hub",state="refusing"}'
        values: 1x30
      - series: 'keyberg_provider_calls_total{job="keyberg-sidecar",namespace="idle",instance="a",provider="hub",outcome="PROVIDER_DENIED"}'
        values: 5x30
      - series: 'keyberg_provider_state{job="keyberg-sidecar",namespace="flaky",instance="a",provider="hub",state="refusing"}'
        values: 0x30
      - series: 'keyberg_provider_calls_total{job="keyberg-sidecar",namespace="flaky",instance="a",provider="hub",outcome="PROVIDER_DENIED"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: KeybergProviderRefusing, eval_time: 4m}
      - alertname: KeybergProviderRefusing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: keyberg-sidecar, namespace: sales, provider: hub}
            exp_annotations: {summary: "keyberg-sidecar in sales is refused by hub; daemons: 2"}

  - name: "one provider is slow, and another is not"
    interval: 1m
    input_series:
      - series: 'keyberg_provider_call_duration_seconds_bucket{job="keyberg-hub",namespace="kb",instance="a",provider="aws",le="1"}'
        values: 0+50x30
      - series: 'keyberg_provider_call_duration_seconds_bucket{job="keyberg-hub",namespace="kb",instance="a",provider="aws",le="5"}'
        values: 0+100x30
      - series: 'keyberg_provider_call_duration_seconds_bucket{job="keyberg-hub",namespace="kb",instance="a",provider="aws",le="+Inf"}'
        values: 0+100x30
      - series: 'keyberg_provider_call_duration_seconds_bucket{job="keyberg-hub",namespace="kb",instance="a",provider="vault",le="1"}'
        values: 0+95x30
      - series: 'keyberg_provider_call_duration_seconds_bucket{job="keyberg-hub",namespace="kb",instance="a",provider="vault",le="5"}'
        values: 0+100x30
      - series: 'keyberg_provider_call_duration_seconds_bucket{job="keyberg-hub",namespace="kb",instance="a",provider="vault",le="+Inf"}'
        values: 0+100x30
    alert_rule_test:
      - {alertname: KeybergProviderSlow, eval_time: 14m}
      - alertname: KeybergProviderSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: keyberg-hub, namespace: kb, provider: aws}
            exp_annotations: {summary: "keyberg-hub in kb waits over a second for a tenth of its calls to aws"}

  - name: "the log fails"
    interval: 1m
    input_series:
      - series: 'keyberg_audit_failing{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 0x9 1x20
      - series: 'keyberg_audit_failing{job="keyberg-hub",namespace="kb",instance="b"}'
        values: 0x30
    alert_rule_test:
      - {alertname: KeybergAuditFailing, eval_time: 10m}
      - alertname: KeybergAuditFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: keyberg-hub, namespace: kb}
            exp_annotations: {summary: "keyberg-hub in kb cannot write its audit log; daemons: 1"}

  - name: "lines are lost now, and not long ago"
    interval: 1m
    input_series:
      - series: 'keyberg_audit_lines_lost_total{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 0x9 3x20
      - series: 'keyberg_audit_lines_lost_total{job="keyberg-sidecar",namespace="sales",instance="a"}'
        values: 7x30
    alert_rule_test:
      - {alertname: KeybergAuditLinesLost, eval_time: 9m}
      - alertname: KeybergAuditLinesLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: keyberg-hub, namespace: kb}
            exp_annotations: {summary: "keyberg-hub in kb has served requests that are not in its audit log"}

  - name: "a reload has failed"
    interval: 1m
    input_series:
      - series: 'keyberg_config_applied{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 0x30
      - series: 'keyberg_config_applied{job="keyberg-hub",namespace="kb",instance="b"}'
        values: 1x30
    alert_rule_test:
      - {alertname: KeybergConfigNotApplied, eval_time: 9m}
      - alertname: KeybergConfigNotApplied
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: keyberg-hub, namespace: kb}
            exp_annotations: {summary: "keyberg-hub in kb does not follow its config file; daemons: 1"}

  - name: "six days are left, and not eight"
    interval: 1m
    input_series:
      - series: 'keyberg_credential_expiry_timestamp_seconds{job="keyberg-hub",namespace="kb",instance="a",kind="certificate",setting="listen[0]"}'
        values: 518400x30
      - series: 'keyberg_credential_expiry_timestamp_seconds{job="keyberg-hub",namespace="kb",instance="a",kind="certificate",setting="listen[1]"}'
        values: 691200x30
      - series: 'keyberg_credential_expiry_timestamp_seconds{job="keyberg-hub",namespace="kb",instance="a",kind="login",setting="providers.aws"}'
        values: 60x30
    alert_rule_test:
      - {alertname: KeybergCertificateExpiring, eval_time: 14m}
      - alertname: KeybergCertificateExpiring
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: keyberg-hub, namespace: kb, setting: "listen[0]"}
            exp_annotations: {summary: "keyberg-hub in kb has under seven days left on the certificate of listen[0]"}

  - name: "a token runs out; one that is replaced in time, or a login, does not count"
    interval: 1m
    input_series:
      - series: 'keyberg_credential_expiry_timestamp_seconds{job="keyberg-sidecar",namespace="sales",instance="a",kind="token",setting="providers.hub"}'
        values: 600x30
      - series: 'keyberg_credential_expiry_timestamp_seconds{job="keyberg-sidecar",namespace="sales",instance="b",kind="token",setting="providers.hub"}'
        values: 600x8 1140x8 1680x12
      - series: 'keyberg_credential_expiry_timestamp_seconds{job="keyberg-hub",namespace="kb",instance="a",kind="login",setting="providers.aws"}'
        values: 60x30
    alert_rule_test:
      - {alertname: KeybergTokenExpiring, eval_time: 9m}
      - alertname: KeybergTokenExpiring
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: keyberg-sidecar, namespace: sales, setting: providers.hub}
            exp_annotations: {summary: "keyberg-sidecar in sales has a token for providers.hub that is not replaced; daemons: 1"}

  - name: "in a fleet, one token after another is replaced just in time"
    interval: 1m
    input_series:
      - series: 'keyberg_credential_expiry_timestamp_seconds{job="keyberg-sidecar",namespace="sales",instance="a",kind="token",setting="providers.hub"}'
        values: 630x10 1230x5
      - series: 'keyberg_credential_expiry_timestamp_seconds{job="keyberg-sidecar",namespace="sales",instance="b",kind="token",setting="providers.hub"}'
        values: 690x11 1290x5
      - series: 'keyberg_credential_expiry_timestamp_seconds{job="keyberg-sidecar",namespace="sales",instance="c",kind="token",setting="providers.hub"}'
        values: 750x12 1350x5
      - series: 'keyberg_credential_expiry_timestamp_seconds{job="keyberg-sidecar",namespace="sales",instance="d",kind="token",setting="providers.hub"}'
        values: 810x13 1410x5
    alert_rule_test:
      - {alertname: KeybergTokenExpiring, eval_time: 13m}

  - name: "half of the callers are unknown, and not a stray one"
    interval: 1m
    input_series:
      - series: 'keyberg_requests_total{job="keyberg-hub",namespace="kb",instance="a",outcome="OK"}'
        values: 0+50x30
      - series: 'keyberg_requests_total{job="keyberg-hub",namespace="kb",instance="a",outcome="UNAUTHENTICATED"}'
        values: 0+50x30
      - series: 'keyberg_requests_total{job="keyberg-sidecar",namespace="sales",instance="a",outcome="OK"}'
        values: 0+99x30
      - series: 'keyberg_requests_total{job="keyberg-sidecar",namespace="sales",instance="a",outcome="UNAUTHENTICATED"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: KeybergCallersUnknown, eval_time: 9m}
      - alertname: KeybergCallersUnknown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: keyberg-hub, namespace: kb}
            exp_annotations: {summary: "keyberg-hub in kb cannot tell who sends 50% of its requests"}

  - name: "refusals go on, and are no single burst"
    interval: 1m
    input_series:
      - series: 'keyberg_requests_total{job="keyberg-sidecar",namespace="sales",instance="a",outcome="QUEUE_FULL"}'
        values: 0+2x30
      - series: 'keyberg_requests_total{job="keyberg-hub",namespace="kb",instance="a",outcome="QUEUE_FULL"}'
        values: 0 9x30
    alert_rule_test:
      - {alertname: KeybergQueueFull, eval_time: 9m}
      - alertname: KeybergQueueFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: keyberg-sidecar, namespace: sales}
            exp_annotations: {summary: "keyberg-sidecar in sales refuses requests for lack of room"}

  - name: "refusals go on, and are no single burst"
    interval: 1m
    input_series:
      - series: 'keyberg_connections_refused_total{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 0+2x30
      - series: 'keyberg_connections_refused_total{job="keyberg-sidecar",namespace="sales",instance="a"}'
        values: 0 9x30
    alert_rule_test:
      - {alertname: KeybergConnectionsRefused, eval_time: 9m}
      - alertname: KeybergConnectionsRefused
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: keyberg-hub, namespace: kb}
            exp_annotations: {summary: "keyberg-hub in kb turns connections away at its limit"}

  - name: "the cache is full and misses, and not just one of the two"
    interval: 1m
    input_series:
      - series: 'keyberg_cache_entries{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 100x30
      - series: 'keyberg_cache_max_entries{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 100x30
      - series: 'keyberg_cache_misses_total{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 0+9x30
      - series: 'keyberg_cache_hits_total{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 0+1x30
      - series: 'keyberg_cache_entries{job="keyberg-hub",namespace="kb",instance="b"}'
        values: 100x30
      - series: 'keyberg_cache_max_entries{job="keyberg-hub",namespace="kb",instance="b"}'
        values: 100x30
      - series: 'keyberg_cache_misses_total{job="keyberg-hub",namespace="kb",instance="b"}'
        values: 0+1x30
      - series: 'keyberg_cache_hits_total{job="keyberg-hub",namespace="kb",instance="b"}'
        values: 0+9x30
      - series: 'keyberg_cache_entries{job="keyberg-hub",namespace="kb",instance="c"}'
        values: 10x30
      - series: 'keyberg_cache_max_entries{job="keyberg-hub",namespace="kb",instance="c"}'
        values: 100x30
      - series: 'keyberg_cache_misses_total{job="keyberg-hub",namespace="kb",instance="c"}'
        values: 0+9x30
      - series: 'keyberg_cache_hits_total{job="keyberg-hub",namespace="kb",instance="c"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: KeybergCacheTooSmall, eval_time: 14m}
      - alertname: KeybergCacheTooSmall
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: keyberg-hub, namespace: kb}
            exp_annotations: {summary: "keyberg-hub in kb has a full cache that mostly misses; daemons: 1"}

  - name: "a source stays away"
    interval: 1m
    input_series:
      - series: 'keyberg_source_failing{job="keyberg-hub",namespace="kb",instance="a",setting="groups"}'
        values: 1x30
      - series: 'keyberg_source_failing{job="keyberg-hub",namespace="kb",instance="a",setting="policy.ranger"}'
        values: 1 1 0x30
    alert_rule_test:
      - alertname: KeybergSourceFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: keyberg-hub, namespace: kb, setting: groups}
            exp_annotations: {summary: "keyberg-hub in kb cannot read groups"}

  - name: "the catalog stays away until the index is stale"
    interval: 1m
    input_series:
      - series: 'keyberg_index_failing{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 1x80
      - series: 'keyberg_index_failing{job="keyberg-hub",namespace="other",instance="b"}'
        values: 1 1 0x78
      - series: 'keyberg_index_stale{job="keyberg-hub",namespace="kb",instance="a"}'
        values: 0x59 1x20
    alert_rule_test:
      - alertname: KeybergIndexFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: keyberg-hub, namespace: kb}
            exp_annotations: {summary: "keyberg-hub in kb cannot refresh its index of tables; daemons: 1"}
      - {alertname: KeybergIndexStale, eval_time: 59m}
      - alertname: KeybergIndexStale
        eval_time: 66m
        exp_alerts:
          - exp_labels: {severity: critical, job: keyberg-hub, namespace: kb}
            exp_annotations: {summary: "keyberg-hub in kb withholds tables' keys, since its index is too old"}

  - name: "a copy, and not a rename"
    interval: 1m
    input_series:
      - series: 'keyberg_index_findings{job="keyberg-hub",namespace="kb",instance="a",kind="shared"}'
        values: 2x30
      - series: 'keyberg_index_findings{job="keyberg-hub",namespace="other",instance="b",kind="renamed"}'
        values: 1x30
    alert_rule_test:
      - alertname: KeybergKeyShared
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: keyberg-hub, namespace: kb}
            exp_annotations: {summary: "keyberg-hub in kb has keys that several tables hold: 2"}
