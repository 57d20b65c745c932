select id, lower(email) as email, country, amount, updated_at from {{ source('raw', 'orders') }}
