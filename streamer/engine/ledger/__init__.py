"""The ledger: which keys of each asset exist.

It is a compacted topic with one record for each asset, key and kind of fact. The router's `writing` is therefore blind,
and holds none of it in memory. `facts` turns commands and notes into records, `entries` folds the records into
standings, and `recalls` hands those to the triggers that ask for history. `completeness` has how far each asset
is complete.
"""
