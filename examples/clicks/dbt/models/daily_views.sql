{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='day') }}

select date '{{ var("partition_key") }}' as day, page, sum(views) as views
from read_parquet('lake/hourly/{{ var("partition_key") }}T*.parquet')
group by page
