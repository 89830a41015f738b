# The chart puts the release's own job in place of job="streamer".
# docs/monitoring.md has the runbooks, and explains why a counter is not read with `increase` alone.
groups:
  - name: streamer
    rules:
      - alert: StreamerTriggerOverdue
        expr: max by (job, trigger) (streamer_overdue_partitions{job="streamer"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.trigger }} is past its deadline."
          runbook: >-
            `streamer explain {{ $labels.trigger }}` names the missing inputs. Mend their producer, or start the run
            with `streamer triggers fire` and give up waiting with `streamer triggers clear`.

      - alert: StreamerRunsFailed
        expr: |
          sum by (job, trigger) (
            (
              max_over_time(streamer_run_statuses_total{job="streamer", status="failed"}[15m])
              unless streamer_run_statuses_total{job="streamer"} offset 15m
              unless on (job, instance) up{job="streamer"} offset 15m == 0
            )
            or increase(streamer_run_statuses_total{job="streamer", status="failed"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.trigger }} failed."
          runbook: >-
            `streamer runs list {{ $labels.trigger }} --status failed` says why. Mend the job, then start it again
            with `streamer runs rerun --failed {{ $labels.trigger }}`.

      # It takes over where StreamerRunsFailed ends, and lasts until the repair.
      - alert: StreamerFailuresUnrepaired
        expr: max by (job, trigger) (streamer_failing_partitions{job="streamer"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.trigger }} has failures that no later run has repaired."
          runbook: >-
            `streamer explain {{ $labels.trigger }}` lists them. Mend the job, then
            `streamer runs rerun --failed {{ $labels.trigger }}`.

      - alert: StreamerPartitionsLate
        expr: max by (job, trigger) (streamer_late_partitions{job="streamer"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.trigger }} has missed its sla."
          runbook: >-
            `streamer explain {{ $labels.trigger }} --upstream` names the root causes, and how to repair them.

      # A queue that gets shorter has a runner, however old its head is.
      - alert: StreamerRunsNotTaken
        expr: |
          max by (job, trigger) (streamer_oldest_pending_age_seconds{job="streamer"}) > 900
          unless
          max by (job, trigger) (streamer_pending_runs{job="streamer"})
            < max by (job, trigger) (max_over_time(streamer_pending_runs{job="streamer"}[15m]))
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "No runner takes the runs of {{ $labels.trigger }}."
          runbook: >-
            Start `streamer run` with the trigger's job, or read the log of the runner that should have it.

      - alert: StreamerRunnerLost
        expr: max by (job) (streamer_lost_runners{job="streamer"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A runner fell silent, and the runs that it held have not finished.
          runbook: >-
            `streamer notices` names the runs. See that a runner has their jobs, and whether the lost one ran out of memory.

      # It is half of the default lease, so the runner's jobs still have a minute.
      - alert: StreamerRunnerCutOff
        expr: streamer_runner_heartbeat_age_seconds{job="streamer"} > 60
        labels: {severity: warning}
        annotations:
          summary: "The runner at {{ $labels.instance }} cannot renew its leases."
          runbook: >-
            Its log says why it cannot reach Kafka. It starts nothing meanwhile, and ends its jobs when the lease runs out.

      - alert: StreamerDeadLetters
        expr: |
          sum by (job, stage) (
            (
              max_over_time(streamer_dead_letters_total{job="streamer"}[15m])
              unless streamer_dead_letters_total{job="streamer"} offset 15m
              unless on (job, instance) up{job="streamer"} offset 15m == 0
            )
            or increase(streamer_dead_letters_total{job="streamer"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.stage }} stage set messages aside."
          runbook: >-
            `streamer dead-letters list` gives each one's reason and origin. Mend the cause, then publish again or use
            `streamer dead-letters replay`.

      - alert: StreamerRunsParked
        expr: sum by (job, topic) (streamer_parked_runs{job="streamer"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Runs cannot be written to {{ $labels.topic }}."
          runbook: >-
            The workers' log says why. Create the topic, or grant the workers Write on it. The runs are kept, and go out
            by themselves.

      - alert: StreamerHistoryBehind
        expr: max by (job) (streamer_history_lag_seconds{job="streamer"}) > 900
        labels: {severity: warning}
        annotations:
          summary: "The run history is not being recorded."
          runbook: >-
            The log of the worker that routes says why. Create the topic, or grant the ACL that it names, before retention
            deletes the runs that the history lacks.

      - alert: StreamerTransactionOpen
        expr: |
          max by (job, topic, partition) (streamer_open_transaction_offset{job="streamer"})
          and
          max by (job, topic, partition) (streamer_open_transaction_age_seconds{job="streamer"}) > 120
        labels: {severity: critical}
        annotations:
          summary: >-
            An open transaction hides {{ $labels.topic }} [{{ $labels.partition }}] from offset {{ printf "%.0f" $value }}.
          runbook: >-
            Find its producer with kafka-transactions.sh, and have it commit or abort. Nothing is lost meanwhile.

      - alert: StreamerLagGrowing
        expr: |
          max by (job) (streamer_shard_lag_seconds{job="streamer"}) > 60
          unless
          max by (job) (streamer_shard_lag_seconds{job="streamer"})
            < max by (job) (streamer_shard_lag_seconds{job="streamer"} offset 2m)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Streamer is over a minute behind, and is not catching up.
          runbook: >-
            Open the Service health dashboard. If route lag is high too, look at Kafka and at the router's CPU. If only
            shards lag, `streamer triggers list` names a trigger that is behind by itself. Otherwise add shards and
            workers, since a shard has one worker.

      - alert: StreamerWorkerStalled
        expr: streamer_stalled{job="streamer"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The worker at {{ $labels.instance }} makes no progress."
          runbook: >-
            Its /readyz and its log name what is stalled. If every worker stalls, look at Kafka and at the router's log.

      - alert: StreamerNoRouter
        expr: max by (job) (streamer_router_active{job="streamer"}) == 0 or absent(streamer_router_active{job="streamer"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker routes, so nothing fires.
          runbook: >-
            Check that the workers run and can reach Kafka, and read their log. Events wait in Kafka meanwhile.
