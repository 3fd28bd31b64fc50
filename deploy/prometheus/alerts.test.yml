# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a collector that is down, but not one that restarts
    interval: 1m
    input_series:
      - { series: 'up{job="airworthy"}', values: 1 0 0 1 0x20 }
    alert_rule_test:
      - { alertname: AirworthyCollectorDown, eval_time: 3m, exp_alerts: [] }
      - alertname: AirworthyCollectorDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: airworthy }
            exp_annotations:
              summary: "The collector is not being scraped, so no other Airworthy alert can fire."

  - name: a collector that no job scrapes
    interval: 1m
    input_series:
      - { series: 'up{job="other"}', values: 1x10 }
    alert_rule_test:
      - alertname: AirworthyCollectorDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: airworthy }
            exp_annotations:
              summary: "The collector is not being scraped, so no other Airworthy alert can fire."

  - name: a collector that was replaced, but not one that waits briefly for its agents
    interval: 1m
    input_series:
      - { series: 'airworthy_collector_role{role="waiting"}', values: 1 1 0x20 }
      - { series: 'airworthy_collector_role{role="active"}', values: 0 0 1x7 0x13 }
      - { series: 'airworthy_collector_role{role="fenced"}', values: 0x9 1x12 }
    alert_rule_test:
      - { alertname: AirworthyCollectorNotActive, eval_time: 9m, exp_alerts: [] }
      - alertname: AirworthyCollectorNotActive
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, role: fenced }
            exp_annotations:
              summary: "The collector is fenced, so it drains and certifies nothing. Its /readyz says why."

  - name: a full disk, and a receiver that is away
    interval: 1m
    input_series:
      - { series: "airworthy_store_writable", values: 1 1 0x30 }
      - { series: 'airworthy_remote_write_up{target="mimir"}', values: 0x30 }
    alert_rule_test:
      - { alertname: AirworthyStoreNotWritable, eval_time: 1m, exp_alerts: [] }
      - alertname: AirworthyStoreNotWritable
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "The collector's store takes no writes. Check its disk; agents spool meanwhile."
      - { alertname: AirworthyRemoteWriteFailing, eval_time: 10m, exp_alerts: [] }
      - alertname: AirworthyRemoteWriteFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, target: mimir }
            exp_annotations:
              summary: "Samples wait for mimir."

  - name: a first loss and a further one, but not an old one
    interval: 1m
    input_series:
      - { series: "airworthy_store_writable", values: 1x60 }
      - { series: 'airworthy_lost_items{lane="samples",reason="old"}', values: 4x60 }
      - { series: 'airworthy_lost_items{lane="samples",reason="first"}', values: _x20 1x40 }
      - { series: 'airworthy_lost_items{lane="samples",reason="further"}', values: 2x20 3x39 }
    alert_rule_test:
      - { alertname: AirworthyDataLost, eval_time: 5m, exp_alerts: [] }
      - alertname: AirworthyDataLost
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, lane: samples, reason: first }
            exp_annotations:
              summary: "Items of the samples lane were lost (first)."
          - exp_labels: { severity: warning, lane: samples, reason: further }
            exp_annotations:
              summary: "Items of the samples lane were lost (further)."
      - { alertname: AirworthyDataLost, eval_time: 50m, exp_alerts: [] }

  - name: a quarantined node, until it is in repair
    interval: 1m
    input_series:
      - { series: 'airworthy_node_health{node="a",health="quarantined"}', values: 0 1x20 }
      - { series: 'airworthy_node_in_maintenance{node="a"}', values: 0x9 1x10 }
      - { series: 'airworthy_node_health{node="b",health="degraded"}', values: 1x20 }
    alert_rule_test:
      - { alertname: AirworthyNodeQuarantined, eval_time: 0m, exp_alerts: [] }
      - alertname: AirworthyNodeQuarantined
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, node: a, health: quarantined }
            exp_annotations:
              summary: "a must carry no work. `airworthy nodes a` says why, and what will release it."
      - { alertname: AirworthyNodeQuarantined, eval_time: 12m, exp_alerts: [] }
      - { alertname: AirworthyNodeDegraded, eval_time: 10m, exp_alerts: [] }
      - alertname: AirworthyNodeDegraded
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, node: b, health: degraded }
            exp_annotations:
              summary: "b has a finding that needs a look. `airworthy findings` says which."

  - name: a silent node, but not one that is only expected or in repair
    interval: 1m
    input_series:
      - { series: 'airworthy_node_connected{node="silent"}', values: 0x20 }
      - { series: 'airworthy_node_connected{node="expected"}', values: 0x20 }
      - { series: 'airworthy_node_connected{node="repair"}', values: 0x20 }
      - { series: 'airworthy_node_last_seen_timestamp_seconds{node="silent"}', values: 0x20 }
      - { series: 'airworthy_node_last_seen_timestamp_seconds{node="repair"}', values: 0x20 }
      - { series: 'airworthy_node_in_maintenance{node="repair"}', values: 1x20 }
    alert_rule_test:
      - { alertname: AirworthyNodeSilent, eval_time: 5m, exp_alerts: [] }
      - alertname: AirworthyNodeSilent
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, node: silent }
            exp_annotations:
              summary: "The agent of silent is not connected."

  - name: missing evidence, but not from a silent node or during a wave
    interval: 1m
    input_series:
      - { series: 'airworthy_node_health{node="blind",health="unknown"}', values: 1x40 }
      - { series: 'airworthy_node_health{node="silent",health="unknown"}', values: 1x40 }
      - { series: 'airworthy_node_health{node="busy",health="unknown"}', values: 1x40 }
      - { series: 'airworthy_node_connected{node="blind"}', values: 1x40 }
      - { series: 'airworthy_node_connected{node="busy"}', values: 1x40 }
      - { series: 'airworthy_node_connected{node="silent"}', values: 0x40 }
      - { series: 'airworthy_node_in_wave{node="busy"}', values: 1x40 }
    alert_rule_test:
      - { alertname: AirworthyNodeUnproven, eval_time: 20m, exp_alerts: [] }
      - alertname: AirworthyNodeUnproven
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: warning, node: blind, health: unknown }
            exp_annotations:
              summary: "blind is connected, but evidence of its health is missing."

  - name: a failed burn-in, until its retest starts
    interval: 1m
    input_series:
      - { series: 'airworthy_node_verdict{node="a",plan="quick",verdict="fail"}', values: 1x10 }
      - { series: 'airworthy_node_verdict{node="b",plan="quick",verdict="fail"}', values: 0x10 }
      - { series: 'airworthy_node_in_wave{node="a"}', values: 0x4 1x5 }
    alert_rule_test:
      - alertname: AirworthyBurnInFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, node: a, plan: quick, verdict: fail }
            exp_annotations:
              summary: "a failed the quick plan."
      - { alertname: AirworthyBurnInFailed, eval_time: 8m, exp_alerts: [] }

  - name: an overdue recheck
    interval: 1m
    input_series:
      - { series: 'airworthy_node_recheck_overdue{node="a"}', values: 0 0 1 }
    alert_rule_test:
      - { alertname: AirworthyRecheckOverdue, eval_time: 1m, exp_alerts: [] }
      - alertname: AirworthyRecheckOverdue
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: info, node: a }
            exp_annotations:
              summary: "a has not been idle for long enough to be rechecked."

  - name: the first Xid of a code, for a quarter of an hour
    interval: 1m
    input_series:
      - { series: 'airworthy_gpu_last_xid_timestamp_seconds{node="a",code="79"}', values: _x5 300x30 }
    alert_rule_test:
      - alertname: AirworthyGpuXid
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: info, node: a, code: "79" }
            exp_annotations:
              summary: "a logged Xid 79."
      - { alertname: AirworthyGpuXid, eval_time: 21m, exp_alerts: [] }
