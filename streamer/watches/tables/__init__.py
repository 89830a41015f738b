"""Watches of Delta and Iceberg tables. Each format reads its own log, and `source` makes events of either."""
