project: pipeline
assets:
  raw_orders: {description: "Parquet files, one folder a day"}
  shop.analytics.daily_sales: {description: A dbt microbatch model}
triggers:
  load_orders:
    # Each midnight loads the day before. The dates hold it to one night of the sample data.
    schedule:
      kind: cron_partition
      cron: "0 0 * * *"
      run_offset: -1
      key_format: "%Y-%m-%d"
      start_date: 2025-04-24
      end_date: 2025-04-24
  build_models: {when: raw_orders, partition_by: start_of_day}
  daily_report: {when: shop.analytics.daily_sales, partition_by: start_of_day}
