# Prometheus alert rules for logferry. They expect the scrape job to be called "logferry".
# `logferry status NAME` gives the cause and the fix for each alert about a job.
groups:
  - name: logferry
    rules:
      - alert: LogferryDown
        expr: up{job="logferry"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "logferry at {{ $labels.instance }} does not answer"

      - alert: LogferryJobFailing
        expr: logferry_job_failing == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Job {{ $labels.name }} cannot make progress"

      - alert: LogferryJobNotRunning
        expr: logferry_job_problem{problem="not_running"} == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No process runs job {{ $labels.name }}"

      - alert: LogferryJobBehind
        expr: logferry_job_problem{problem="behind"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Job {{ $labels.name }} is far behind its input"

      - alert: LogferryJobHasNoInput
        expr: logferry_job_problem{problem=~"no_input|nothing_in_range"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The paths or the time range of job {{ $labels.name }} match nothing"

      - alert: LogferryDeadLettersWaiting
        expr: logferry_job_dead_letters_waiting > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Dead letters of job {{ $labels.name }} wait for a replay"

      - alert: LogferryLinesUnparsed
        expr: increase(logferry_job_unparsed_total[15m]) > 0.01 * increase(logferry_job_records_in_total[15m])
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "More than 1% of the lines that job {{ $labels.name }} reads do not parse"

      - alert: LogferryRuleMissesFields
        expr: increase(logferry_job_rule_near_misses_total{rule=~"drop|hash|fields"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Job {{ $labels.name }} passes fields that spell {{ $labels.field }} differently"

      # The second part covers a counter that is new.
      - alert: LogferryRecordsRejected
        expr: >-
          increase(logferry_http_rejected_records_total[1h]) > 0
          or (logferry_http_rejected_records_total > 0 unless logferry_http_rejected_records_total offset 1h)
        labels: { severity: warning }
        annotations:
          summary: "Records sent to logstore {{ $labels.logstore }} were not stored; the server's log says why"

      - alert: LogferryClockAhead
        expr: logferry_logstore_time_ahead_seconds > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The receive time of logstore {{ $labels.logstore }} is in the future"

      - alert: LogferryLogstoreDamaged
        expr: logferry_logstore_unreadable_shards > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Logstore {{ $labels.logstore }} cannot be read; run logferry doctor"

      - alert: LogferryLogstoreFull
        expr: logferry_logstore_stored_bytes >= logferry_logstore_max_size_bytes
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Logstore {{ $labels.logstore }} has reached its max_size and refuses records"

      - alert: LogferryHomeFull
        expr: logferry_home_full == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The home's disk has less than --min-free left, and records are refused"
