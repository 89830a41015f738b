project: clicks
assets:
  clicks: {description: "A Parquet table that Spark streams into, by the hour"}
  hourly_views: {description: "Views of each page, one file an hour"}
  site.main.daily_views: {description: A dbt model}
triggers:
  count_hour:
    when: clicks
    partition_by: start_of_hour
    first_partition: 2025-04-23T00
    inputs:
      clicks: {complete: true}
    outlets: [hourly_views]
    job: {python: "hourly:count_views"}
  build_day:
    when: hourly_views
    partition_by: {kind: rollup, upstream_mapper: start_of_day, window: day}
    produces: [site.main.daily_views]
    job: {dbt: [build, --project-dir, dbt, --profiles-dir, dbt]}
