select cast(day as date) as day, country, orders, revenue
from analytics.daily_sales
where day = '{{ partition_key }}'
order by country
