{{ config(
    materialized='incremental', incremental_strategy='microbatch', event_time='day', batch_size='day', begin='2025-04-01'
) }}

select date_trunc('day', ordered_at) as day, country, count(*) as orders, sum(amount) as revenue
from {{ source('lake', 'orders') }}
group by all
