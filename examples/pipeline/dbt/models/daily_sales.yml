models:
  - name: daily_sales
    columns:
      - {name: revenue, data_tests: [not_null]}
