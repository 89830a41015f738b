# Every setting and every kind of mapper, window and schedule, so that the goldens hold a stored form of each.
project: shop
assets:
  sales: {uri: "s3://lake/sales", group: erp, description: Till receipts, extra: {owner: finance}}
  stock:
  clicks:
  regions:
  report:
  orders: {formerly: purchases}
  customers:
  balance:
  marts:
  failures:
  files: {match: "s3://lake/in/*.csv"}
pools: {warehouse: 1}
triggers:
  both:
    when: sales & (stock | regions)
    inputs:
      sales: {where: {rows: {gt: 0, lt: 1000}, kind: [full, delta], test.run: {ne: true}}, expire_after: 10d}
      stock: {where: {rows: {ge: 1, le: 9}, site: north, note: {exists: false}}}
    outlets: [report]
    topic: shop.runs
    params: {limit: 5, title: "Übersicht"}
    description: Needs sales, and one of the others.
    tags: [core, daily]
  each: {when: sales}
  quiet: {when: sales, debounce: 2d, max_wait: 3d}
  spaced: {when: sales, cooldown: 2d}
  one_at_a_time: {when: sales, max_active_runs: 1, run_timeout: 2d}
  paused: {when: sales}
  late: {when: sales & report, deadline: {after: 2d, then: fire}}
  watched: {when: sales & report, deadline: {after: 1h}}
  daily:
    when: sales & clicks
    partition_by: start_of_day
    inputs:
      clicks:
        mapper: {kind: rollup, upstream_mapper: {kind: start_of_day, timezone: Europe/Berlin}, window: day, min_count: 3}
    retention: 7d
  every_region:
    when: regions
    partition_by:
      kind: rollup
      upstream_mapper: {kind: fixed, downstream_key: all}
      window: {kind: segment, segments: [north, south, west]}
  working_week:
    when: clicks
    partition_by:
      kind: rollup
      upstream_mapper: start_of_week
      window: {kind: week, weekdays: [thu, fri, sat, sun], exclude: [2026-03-27]}
      min_count: -1
  minutes: {when: clicks, partition_by: {kind: rollup, upstream_mapper: start_of_hour, window: hour, min_count: 2}}
  months: {when: clicks, partition_by: {kind: rollup, upstream_mapper: start_of_year, window: year, min_count: 2}}
  days: {when: clicks, partition_by: {kind: rollup, upstream_mapper: start_of_month, window: month, min_count: 2}}
  last_quarter:
    when: sales
    on_repeat: ignore
    partition_by:
      kind: fan_out
      upstream_mapper: start_of_quarter
      window: {kind: quarter, direction: backward}
      downstream_mapper: {kind: start_of_month, output_format: "%Y%m"}
      max_downstream_keys: 3
  northern:
    when: regions
    on_repeat: rearm
    partition_by: {kind: chain, mappers: [identity, {kind: allowed, allowed_keys: [north, west]}]}
  by_site:
    when: stock
    partition_by:
      kind: product
      delimiter: /
      mappers: [identity, {kind: start_of_month, input_format: "%d.%m.%Y"}]
  two_feeds:
    when: 2 of (sales, stock, report)
    inputs:
      stock: {where: [{path: {glob: "*.csv"}, site: {not_in: [test]}}, {tags: {contains: urgent}}]}
  every_site:
    when: stock
    partition_by:
      kind: product
      delimiter: /
      mappers:
        - {kind: each, segments: [web, shop]}
        - {kind: rollup, upstream_mapper: {kind: fixed, downstream_key: all}, window: {kind: segment, segments: [north, south]}}
        - kind: rollup
          upstream_mapper: {kind: start_of_week, week_start: sun, input_format: ["%d.%m.%Y", "%F"]}
          window: week
  by_minute:
    when: clicks
    partition_by: {kind: rollup, upstream_mapper: start_of_day, window: {kind: day, members: minute}}
  nightly:
    schedule: {kind: cron, cron: ["30 2 * * *", "0 12 L * *"], interval: 1d, timezone: Europe/Berlin}
  between:
    schedule: {kind: cron_interval, cron: "@daily", start_date: 2026-03-25, end_date: 2026-03-30, catchup: true}
  steady:
    schedule: {kind: interval, every: 36h, start_date: 2026-03-27}
    cooldown: 20h
  load:
    when: schedule & sales
    schedule: {kind: cron_partition, cron: "0 0 * * *", run_offset: -1, key_format: "%Y-%m-%d"}
  window:
    when: orders & customers
    partition_by: start_of_day
    first_partition: 2026-03-27
    inputs:
      orders: {offsets: {from: -2, to: 0}, changed: version}
      customers: {latest: true}
    deadline: {at: "09:00", timezone: Europe/Berlin}
    retention: forever
    sla: 9h
  running_total:
    when: orders & balance
    partition_by: start_of_day
    first_partition: 2026-03-27
    inputs: {balance: {offsets: [-2, -1]}}
    outlets: [balance]
    produces: [marts]
    pool: warehouse
    run_timeout: 2d
  by_hand: {manual: true, pool: warehouse}
  whole_days:
    when: orders
    partition_by: start_of_day
    inputs: {orders: {complete: true}}
    priority: 5
    order: newest_first
    failure_outlets: [failures]
  first_working_day:
    schedule: {kind: cron, cron: "0 6 1W * *", exclude: [2026-04-01], on_excluded: next}
    sla: {at: "09:00", timezone: Europe/Berlin}
  last_working_day:
    schedule: {kind: cron, cron: "0 6 LW * *", exclude: [2026-03-31], on_excluded: previous}
  trusting:
    when: balance & customers
    partition_by: start_of_day
    formerly: credulous
    inputs:
      balance: {offsets: [-1, 0], first_partition: 2026-03-01, use_after_failure: true}
      customers: {latest: true}
  joined: {when: marts | customers, wait_for_upstream: true, on_repeat: refire, run_timeout: 2d}
  in_pairs: {when: files, inputs: {files: {count: 2}}, max_events: 2}
  by_order:
    when: orders
    partition_by: identity
    inputs: {orders: {key_from: order}}
    max_partitions: 2
    order: oldest_first
    cooldown: 2d
  two_of_three:
    when: 2 of (orders, customers, files)
    inputs:
      orders: {where: [{tags: {contains: rush}}, {path: {glob: "*.csv"}, env: {not_in: [dev]}}]}
  by_region:
    when: orders
    partition_by:
      kind: product
      mappers:
        - {kind: each, segments: [eu, us]}
        - kind: rollup
          upstream_mapper: {kind: start_of_week, week_start: sun, input_format: ["%Y-%m-%d", "%d.%m.%Y %H"]}
          window: {kind: week, members: hour}
