# Every node reports the gauges of every route, so the rules take one value for a route: one alert,
# however many nodes there are. Counters are each node's own, and are summed.
# Give each deployment a scrape job of its own, with a name that starts with "shaper".
groups:
  - name: shaper
    rules:
      - alert: ShaperQueueFilling
        expr: max by (job, route) (shaper_queue_depth / shaper_queue_max_depth) >= 0.7
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.route }} is {{ $value | humanizePercentage }} full."
          action: "Run `shaper status --route {{ $labels.route }}` to see what holds it back. If that is its rate, slow the producers or get a higher cap. A deeper queue helps only with bursts."

      - alert: ShaperBackpressure
        # It goes on and off under a steady overload, so the rule looks at its share of the time.
        expr: max by (job, route) (avg_over_time(shaper_backpressure_active[5m])) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.route }} is pushing back on its producers."
          action: "Overflow is next. Check that the producers obey Retry-After, and raise max_queue_depth to gain time."

      - alert: ShaperDeadLettersGrowing
        expr: sum by (job, route, reason) (increase(shaper_dead_letters_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.route }} has new dead letters, with the reason {{ $labels.reason }}."
          action: "Run `shaper dlq list --route {{ $labels.route }} --reason {{ $labels.reason }}`, mend the cause, and then replay or purge them."

      - alert: ShaperDeadLettersExpiring
        # Copies of refused jobs alone are no loss: their producers were told.
        expr: |
          min by (job, route) (shaper_dead_letter_expiry_seconds) < 3600
          and
          max by (job, route) (shaper_dead_letters_held{class!="refused"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "The oldest dead letter of {{ $labels.route }} expires in {{ $value | humanizeDuration }}."
          action: "Run `shaper dlq replay --route {{ $labels.route }}`, or raise dead_letter_queue.retention_hours to gain time."

      - alert: ShaperNoOwner
        expr: max by (job, route) (shaper_route_has_owner) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node is sending the jobs of {{ $labels.route }}."
          action: "Start a drainer, or a shaper without --no-drain, whose config has this route. If one is running, read its log."

      - alert: ShaperBreakerOpen
        expr: max by (job, route) (shaper_breaker_open) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The partner of {{ $labels.route }} is failing, and its jobs are held."
          action: "Run `shaper status --route {{ $labels.route }}` for the last error. On 401 or 403, renew the credential. Sending resumes when a probe succeeds."

      - alert: ShaperOldestJob
        expr: max by (job, route) (shaper_oldest_job_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A job of {{ $labels.route }} has waited {{ $value | humanizeDuration }}."
          action: "Run `shaper status --route {{ $labels.route }}`, and look for a pause, a spent quota or one busy key."

      - alert: ShaperReloadFailed
        expr: shaper_config_last_reload_successful == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a changed config, and runs on the old one."
          action: "Its log names the fault. Mend the file before the node restarts, since a broken config stops start-up."

      - alert: ShaperStoreDown
        expr: shaper_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store, so it neither accepts nor sends jobs."
          action: "Check Redis, Kafka or the disk, and the network to it. The node recovers without a restart."

      - alert: ShaperNodeDown
        expr: up{job=~"shaper.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          action: "Start it again, or check Prometheus's token. With every node down, no other alert can fire."

      - alert: ShaperAbsent
        # Service discovery drops a target that is gone, which leaves no `up` to be 0.
        expr: absent(up{job=~"shaper.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus knows of no shaper."
          action: "Check that the nodes are running, and that their scrape job's name starts with shaper."
