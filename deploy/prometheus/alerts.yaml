# Alerts on what `rotator fleet -o prometheus` prints. docs/fleet.md says how to collect it.
groups:
  - name: rotator
    rules:
      - alert: RotatorCredentialExpiresSoon
        expr: rotator_credential_expiry_timestamp_seconds - time() < 90 * 86400 >= 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.credential }} of {{ $labels.cluster }} expires within 90 days"
          description: "`rotator rotate` plans a rotation."

      - alert: RotatorCredentialExpiring
        expr: rotator_credential_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.credential }} of {{ $labels.cluster }} expires within 14 days, or has expired"
          description: "Rotate now. An expired CA needs `--strategy emergency`."

      - alert: RotatorCredentialOld
        expr: time() - min by (store, cluster) (rotator_credential_created_timestamp_seconds) > 400 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} trusts a credential that is over 400 days old"
          description: "`rotator inspect` says which."

      - alert: RotatorRotationStopped
        expr: max by (store, cluster) (rotator_rotation_condition{condition=~"failed|refused|interrupted|killed"}) == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The rotation of {{ $labels.cluster }} has stopped, and nobody planned that"
          description: "`rotator status` says why."

      - alert: RotatorRotationIdle
        expr: |
          time() - rotator_rotation_advanced_timestamp_seconds > 3600
          and on (store, cluster) rotator_rotation_condition{condition="running"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The rotation of {{ $labels.cluster }} runs, and has not advanced for an hour"
          description: "`rotator status` says what it waits for."

      - alert: RotatorRotationUnfinished
        expr: |
          time() - rotator_rotation_advanced_timestamp_seconds > 14 * 86400
          and on (store, cluster) rotator_rotation_condition{condition=~"paused|waiting"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The rotation of {{ $labels.cluster }} has rested for 14 days"
          description: "The old keys work until it goes on."

      - alert: RotatorSummaryStale
        expr: time() - rotator_summary_timestamp_seconds > 8 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The summary of {{ $labels.cluster }} is over 8 days old"
          description: "Check the job that runs `rotator inspect --publish`."

      - alert: RotatorClusterUnknown
        expr: rotator_summary_readable == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} has no summary that can be read"
          description: "No other alert can fire for it. `rotator fleet` gives the cause."

      - alert: RotatorStoreUnknown
        expr: rotator_store_readable == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.store }} cannot be listed, or holds no cluster"
          description: "No other alert can fire for its clusters. `rotator fleet` gives the cause."

      - alert: RotatorFleetSilent
        expr: time() - rotator_fleet_timestamp_seconds > 3600 or absent(rotator_fleet_timestamp_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The fleet has not been read for an hour"
          description: "Check the job that runs `rotator fleet -o prometheus`."
