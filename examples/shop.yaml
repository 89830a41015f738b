# yaml-language-server: $schema=../schemas/definitions.schema.json
project: shop

assets:
  sales: s3://lake/sales
  inventory: postgres://db/shop/inventory
  daily_sales:
  regional_sales:

triggers:
  quick_refresh:
    when: sales | inventory
  full_report:
    when: sales & inventory
  daily_report:
    when: daily_sales
    partition_by: start_of_day
  regional_report:
    when: regional_sales
    partition_by: {kind: allowed, allowed_keys: [us, eu, apac]}
