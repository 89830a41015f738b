sources:
  - name: lake
    tables:
      - name: orders
        config:
          event_time: ordered_at
          meta: {external_location: "read_parquet('lake/orders/*/*.parquet')"}
