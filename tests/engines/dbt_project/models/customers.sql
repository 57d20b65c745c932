{{ config(materialized='table') }}
select o.email, c.name as country, sum(o.amount) as amount, count(*) / 2 as pairs
from {{ ref('orders') }} o join {{ ref('countries') }} c on c.code = o.country
group by 1, 2
