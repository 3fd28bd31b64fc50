# The collector judges nodes by its policy, so these rules pass on its conclusions and hold no hardware threshold of
# their own. They need /metrics at detail=node or more.
groups:
  - name: airworthy-collector
    rules:
      - alert: AirworthyCollectorDown
        expr: up{job="airworthy"} == 0 or absent(up{job="airworthy"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The collector is not being scraped, so no other Airworthy alert can fire.
      - alert: AirworthyStoreNotWritable
        expr: airworthy_store_writable == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The collector's store takes no writes. Check its disk; agents spool meanwhile.
      - alert: AirworthyCollectorNotActive
        expr: airworthy_collector_role{role!="active"} == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The collector is {{ $labels.role }}, so it drains and certifies nothing. Its /readyz says why."
      - alert: AirworthyDataLost
        # The series of a reason appears with its first loss. Requiring the collector to have been there 15 minutes
        # ago keeps an old loss from looking new after a gap in scraping.
        expr: |
          (airworthy_lost_items > airworthy_lost_items offset 15m)
          or ((airworthy_lost_items unless airworthy_lost_items offset 15m)
            and ignoring (lane, reason) airworthy_store_writable offset 15m)
        labels: { severity: warning }
        annotations:
          summary: "Items of the {{ $labels.lane }} lane were lost ({{ $labels.reason }})."
      - alert: AirworthyRemoteWriteFailing
        expr: airworthy_remote_write_up == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Samples wait for {{ $labels.target }}."

  - name: airworthy-nodes
    rules:
      - alert: AirworthyNodeQuarantined
        expr: airworthy_node_health{health="quarantined"} == 1 unless ignoring (health) airworthy_node_in_maintenance == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node }} must carry no work. `airworthy nodes {{ $labels.node }}` says why, and what will release it."
      - alert: AirworthyNodeDegraded
        expr: airworthy_node_health{health="degraded"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has a finding that needs a look. `airworthy findings` says which."
      - alert: AirworthyNodeSilent
        # A node that is only expected has never been seen.
        expr: |
          (airworthy_node_connected == 0 and airworthy_node_last_seen_timestamp_seconds)
          unless (airworthy_node_in_maintenance == 1 or airworthy_node_no_agent == 1)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The agent of {{ $labels.node }} is not connected."
      - alert: AirworthyNodeUnproven
        expr: |
          (airworthy_node_health{health="unknown"} == 1 and ignoring (health) airworthy_node_connected == 1)
          unless ignoring (health) (airworthy_node_in_maintenance == 1 or airworthy_node_in_wave == 1)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} is connected, but evidence of its health is missing."
      - alert: AirworthyBurnInFailed
        expr: |
          airworthy_node_verdict{verdict="fail"} == 1
          unless ignoring (plan, verdict) (airworthy_node_in_maintenance == 1 or airworthy_node_in_wave == 1)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} failed the {{ $labels.plan }} plan."
      - alert: AirworthyRecheckOverdue
        expr: airworthy_node_recheck_overdue == 1
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.node }} has not been idle for long enough to be rechecked."
      - alert: AirworthyGpuXid
        # By its time: a counter that first appears at 1 shows no increase. Jobs cause Xids too, so this only informs.
        expr: time() - airworthy_gpu_last_xid_timestamp_seconds < 900
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.node }} logged Xid {{ $labels.code }}."
