site:
  target: dev
  outputs:
    dev: {type: duckdb, path: lake/site.duckdb}
