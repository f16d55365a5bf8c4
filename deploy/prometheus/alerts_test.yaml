# For `promtool test rules`. Its clock starts at 0, so a time in the past is negative.
rule_files: [alerts.yaml]
evaluation_interval: 5m

tests:
  - name: expiry and age
    interval: 1m
    input_series:
      - {series: 'rotator_credential_expiry_timestamp_seconds{store="s", cluster="in-91d", credential="leaf-certs"}', values: 7862400+0x10}
      - {series: 'rotator_credential_expiry_timestamp_seconds{store="s", cluster="in-89d", credential="leaf-certs"}', values: 7689600+0x10}
      - {series: 'rotator_credential_expiry_timestamp_seconds{store="s", cluster="in-13d", credential="kubernetes-ca"}', values: 1123200+0x10}
      - {series: 'rotator_credential_expiry_timestamp_seconds{store="s", cluster="expired", credential="kubernetes-ca"}', values: -1+0x10}
      - {series: 'rotator_credential_created_timestamp_seconds{store="s", cluster="399d", credential="tokens"}', values: -34473600+0x10}
      - {series: 'rotator_credential_created_timestamp_seconds{store="s", cluster="401d", credential="tokens"}', values: -34646400+0x10}
      - {series: 'rotator_credential_created_timestamp_seconds{store="s", cluster="401d", credential="leaf-certs"}', values: 0+0x10}
      - {series: 'rotator_summary_timestamp_seconds{store="s", cluster="7d"}', values: -604800+0x10}
      - {series: 'rotator_summary_timestamp_seconds{store="s", cluster="9d"}', values: -777600+0x10}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RotatorCredentialExpiresSoon", cluster="in-89d"}', value: 1}
          - {labels: '{alertname="RotatorCredentialExpiring", cluster="in-13d"}', value: 1}
          - {labels: '{alertname="RotatorCredentialExpiring", cluster="expired"}', value: 1}
          - {labels: '{alertname="RotatorCredentialOld", cluster="401d"}', value: 1}
          - {labels: '{alertname="RotatorSummaryStale", cluster="9d"}', value: 1}
    alert_rule_test:
      - alertname: RotatorCredentialExpiresSoon
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, store: s, cluster: in-89d, credential: leaf-certs}
            exp_annotations: {summary: leaf-certs of in-89d expires within 90 days, description: "`rotator rotate` plans a rotation."}

  - name: rotations
    interval: 1m
    input_series:
      - {series: 'rotator_rotation_condition{store="s", cluster="failed", condition="failed"}', values: 1+0x30}
      - {series: 'rotator_rotation_condition{store="s", cluster="resumed", condition="failed"}', values: 1+0x9 0+0x20}
      - {series: 'rotator_rotation_condition{store="s", cluster="failed-anew", condition="refused"}', values: 1+0x19 0+0x10}
      - {series: 'rotator_rotation_condition{store="s", cluster="failed-anew", condition="killed"}', values: 0+0x19 1+0x10}
      - {series: 'rotator_rotation_condition{store="s", cluster="busy", condition="running"}', values: 1+0x30}
      - {series: 'rotator_rotation_advanced_timestamp_seconds{store="s", cluster="busy"}', values: 0+60x30}
      - {series: 'rotator_rotation_condition{store="s", cluster="idle", condition="running"}', values: 1+0x30}
      - {series: 'rotator_rotation_advanced_timestamp_seconds{store="s", cluster="idle"}', values: -3600+0x30}
      - {series: 'rotator_rotation_condition{store="s", cluster="window", condition="waiting"}', values: 1+0x30}
      - {series: 'rotator_rotation_condition{store="s", cluster="window", condition="running"}', values: 0+0x30}
      - {series: 'rotator_rotation_advanced_timestamp_seconds{store="s", cluster="window"}', values: -86400+0x30}
      - {series: 'rotator_rotation_condition{store="s", cluster="forgotten", condition="paused"}', values: 1+0x30}
      - {series: 'rotator_rotation_advanced_timestamp_seconds{store="s", cluster="forgotten"}', values: -1296000+0x30}
      - {series: 'rotator_rotation_condition{store="s", cluster="done", condition="paused"}', values: 0+0x30}
      - {series: 'rotator_rotation_advanced_timestamp_seconds{store="s", cluster="done"}', values: -1296000+0x30}
      - {series: rotator_fleet_timestamp_seconds, values: 0+60x30}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="RotatorRotationStopped", cluster="failed"}', value: 1}
          - {labels: '{alertname="RotatorRotationStopped", cluster="failed-anew"}', value: 1}
          - {labels: '{alertname="RotatorRotationIdle", cluster="idle"}', value: 1}
          - {labels: '{alertname="RotatorRotationUnfinished", cluster="forgotten"}', value: 1}

  - name: what cannot be read, and a file that is no longer renewed
    interval: 1m
    input_series:
      - {series: 'rotator_summary_readable{store="s", cluster="lost"}', values: 0+0x90}
      - {series: 'rotator_summary_readable{store="s", cluster="blip"}', values: 1+0x79 0+0x10}
      - {series: 'rotator_store_readable{store="s"}', values: 1+0x90}
      - {series: 'rotator_store_readable{store="denied"}', values: 0+0x90}
      - {series: rotator_fleet_timestamp_seconds, values: 0+0x90}
    promql_expr_test:
      - expr: count by (alertname, store, cluster) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="RotatorClusterUnknown", store="s", cluster="lost"}', value: 1}
          - {labels: '{alertname="RotatorStoreUnknown", store="denied"}', value: 1}
          - {labels: '{alertname="RotatorFleetSilent"}', value: 1}

  - name: no metrics at all
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="RotatorFleetSilent"}', value: 1}
