# promtool test rules alerts_test.yml
# Series have a value each minute. a and b are two nodes of one deployment.
rule_files: [alerts.yml]

tests:
  - name: A queue fills at 70%, and its depth is not summed over nodes
    interval: 1m
    input_series:
      - {series: 'shaper_queue_depth{job="shaper", instance="a", route="crm"}', values: 699x4 700x10}
      - {series: 'shaper_queue_depth{job="shaper", instance="b", route="crm"}', values: 699x4 700x10}
      - {series: 'shaper_queue_max_depth{job="shaper", instance="a", route="crm"}', values: 1000x15}
      - {series: 'shaper_queue_max_depth{job="shaper", instance="b", route="crm"}', values: 1000x15}
    alert_rule_test:
      - {alertname: ShaperQueueFilling, eval_time: 9m, exp_alerts: []}
      - alertname: ShaperQueueFilling
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: shaper, route: crm, severity: warning}
            exp_annotations:
              summary: "The queue of crm is 70% full."
              action: "Run `shaper status --route crm` to see what holds it back. If that is its rate, slow the producers or get a higher cap. A deeper queue helps only with bursts."

  - name: Backpressure counts though it goes on and off, and one burst does not
    interval: 1m
    input_series:
      - {series: 'shaper_backpressure_active{job="shaper", instance="a", route="crm"}', values: 0x4 1 1 1 0 1 1 1 0 1 1}
      - {series: 'shaper_backpressure_active{job="shaper", instance="b", route="crm"}', values: 0x4 1 1 1 0 1 1 1 0 1 1}
      - {series: 'shaper_backpressure_active{job="shaper", instance="a", route="mail"}', values: 0x7 1 1 0x5}
    alert_rule_test:
      - {alertname: ShaperBackpressure, eval_time: 7m, exp_alerts: []}
      - alertname: ShaperBackpressure
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: shaper, route: crm, severity: critical}
            exp_annotations:
              summary: "crm is pushing back on its producers."
              action: "Overflow is next. Check that the producers obey Retry-After, and raise max_queue_depth to gain time."

  - name: Dead letters count from any node, and a restart makes none
    interval: 1m
    input_series:
      - {series: 'shaper_dead_letters_total{job="shaper", instance="a", route="crm", reason="rejected"}', values: 5x2 0x30}
      - {series: 'shaper_dead_letters_total{job="shaper", instance="b", route="crm", reason="rejected"}', values: 0x5 1x30}
    alert_rule_test:
      - {alertname: ShaperDeadLettersGrowing, eval_time: 5m, exp_alerts: []}
      - {alertname: ShaperDeadLettersGrowing, eval_time: 20m, exp_alerts: []}
      - alertname: ShaperDeadLettersGrowing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: shaper, route: crm, reason: rejected, severity: warning}
            exp_annotations:
              summary: "crm has new dead letters, with the reason rejected."
              action: "Run `shaper dlq list --route crm --reason rejected`, mend the cause, and then replay or purge them."

  - name: Expiry matters only where accepted jobs are among the letters
    interval: 1m
    input_series:
      - {series: 'shaper_dead_letter_expiry_seconds{job="shaper", instance="a", route="crm"}', values: 3720-60x10}
      - {series: 'shaper_dead_letter_expiry_seconds{job="shaper", instance="b", route="crm"}', values: 3720-60x10}
      - {series: 'shaper_dead_letters_held{job="shaper", instance="a", route="crm", class="failed"}', values: 3x10}
      - {series: 'shaper_dead_letters_held{job="shaper", instance="b", route="crm", class="failed"}', values: 3x10}
      - {series: 'shaper_dead_letter_expiry_seconds{job="shaper", instance="a", route="mail"}', values: 700-60x10}
      - {series: 'shaper_dead_letters_held{job="shaper", instance="a", route="mail", class="refused"}', values: 9x10}
      - {series: 'shaper_dead_letters_held{job="shaper", instance="a", route="mail", class="failed"}', values: 0x10}
    alert_rule_test:
      - {alertname: ShaperDeadLettersExpiring, eval_time: 2m, exp_alerts: []}
      - alertname: ShaperDeadLettersExpiring
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: shaper, route: crm, severity: critical}
            exp_annotations:
              summary: "The oldest dead letter of crm expires in 59m 0s."
              action: "Run `shaper dlq replay --route crm`, or raise dead_letter_queue.retention_hours to gain time."

  - name: A takeover is not the lack of an owner
    interval: 1m
    input_series:
      - {series: 'shaper_route_has_owner{job="shaper", instance="a", route="crm"}', values: 1 0 1 0x5}
      - {series: 'shaper_route_has_owner{job="shaper", instance="b", route="crm"}', values: 1 0 1 1 1 0x3}
    alert_rule_test:
      - {alertname: ShaperNoOwner, eval_time: 1m, exp_alerts: []}
      - {alertname: ShaperNoOwner, eval_time: 4m, exp_alerts: []}
      - alertname: ShaperNoOwner
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: shaper, route: crm, severity: critical}
            exp_annotations:
              summary: "No node is sending the jobs of crm."
              action: "Start a drainer, or a shaper without --no-drain, whose config has this route. If one is running, read its log."

  - name: A breaker that stays open
    interval: 1m
    input_series:
      - {series: 'shaper_breaker_open{job="shaper", instance="a", route="crm"}', values: 0 1 0 1x5}
      - {series: 'shaper_breaker_open{job="shaper", instance="b", route="crm"}', values: 0 1 0 1x5}
    alert_rule_test:
      - {alertname: ShaperBreakerOpen, eval_time: 1m, exp_alerts: []}
      - {alertname: ShaperBreakerOpen, eval_time: 4m, exp_alerts: []}
      - alertname: ShaperBreakerOpen
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: shaper, route: crm, severity: critical}
            exp_annotations:
              summary: "The partner of crm is failing, and its jobs are held."
              action: "Run `shaper status --route crm` for the last error. On 401 or 403, renew the credential. Sending resumes when a probe succeeds."

  - name: A job older than 15 minutes
    interval: 1m
    input_series:
      - {series: 'shaper_oldest_job_age_seconds{job="shaper", instance="a", route="crm"}', values: 0+60x30}
      - {series: 'shaper_oldest_job_age_seconds{job="shaper", instance="b", route="crm"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: ShaperOldestJob, eval_time: 20m, exp_alerts: []}
      - alertname: ShaperOldestJob
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: shaper, route: crm, severity: warning}
            exp_annotations:
              summary: "A job of crm has waited 21m 0s."
              action: "Run `shaper status --route crm`, and look for a pause, a spent quota or one busy key."

  - name: A failed reload names its node, until the file is mended
    interval: 1m
    input_series:
      - {series: 'shaper_config_last_reload_successful{job="shaper", instance="a"}', values: 1 0x3 1}
      - {series: 'shaper_config_last_reload_successful{job="shaper", instance="b"}', values: 1x5}
    alert_rule_test:
      - {alertname: ShaperReloadFailed, eval_time: 2m, exp_alerts: []}
      - {alertname: ShaperReloadFailed, eval_time: 5m, exp_alerts: []}
      - alertname: ShaperReloadFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: shaper, instance: a, severity: warning}
            exp_annotations:
              summary: "a refused a changed config, and runs on the old one."
              action: "Its log names the fault. Mend the file before the node restarts, since a broken config stops start-up."

  - name: One node is cut off from the store
    interval: 1m
    input_series:
      - {series: 'shaper_store_up{job="shaper", instance="a"}', values: 1 0x3}
      - {series: 'shaper_store_up{job="shaper", instance="b"}', values: 1x4}
    alert_rule_test:
      - {alertname: ShaperStoreDown, eval_time: 1m, exp_alerts: []}
      - alertname: ShaperStoreDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: shaper, instance: a, severity: critical}
            exp_annotations:
              summary: "a cannot reach its store, so it neither accepts nor sends jobs."
              action: "Check Redis, Kafka or the disk, and the network to it. The node recovers without a restart."

  - name: A node is down, and other programs are not its concern
    interval: 1m
    input_series:
      - {series: 'up{job="shaper", instance="a"}', values: 1 0x4}
      - {series: 'up{job="shaper", instance="b"}', values: 1x5}
      - {series: 'up{job="billing", instance="c"}', values: 0x5}
    alert_rule_test:
      - {alertname: ShaperNodeDown, eval_time: 2m, exp_alerts: []}
      - alertname: ShaperNodeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: shaper, instance: a, severity: critical}
            exp_annotations:
              summary: "a cannot be scraped."
              action: "Start it again, or check Prometheus's token. With every node down, no other alert can fire."

  - name: Every node has gone from service discovery
    interval: 1m
    input_series:
      - {series: 'up{job="shaper", instance="a"}', values: 1 1 stale}
      - {series: 'up{job="billing", instance="c"}', values: 1x5}
    alert_rule_test:
      - {alertname: ShaperAbsent, eval_time: 3m, exp_alerts: []}
      - alertname: ShaperAbsent
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Prometheus knows of no shaper."
              action: "Check that the nodes are running, and that their scrape job's name starts with shaper."
