-- Made-up customers of four kinds. Clustering should find the kinds without being told.

SELECT setseed(0.25);

CREATE FUNCTION pg_temp.around(mean float8, deviation float8) RETURNS float8 LANGUAGE sql
RETURN mean + deviation * sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random());

CREATE TABLE customers (
    id      integer PRIMARY KEY,
    email   text NOT NULL,
    recency integer,  -- days since the last order
    orders  integer,
    spend   numeric(10, 2),
    plan    text,
    churned boolean,
    kind    text
);

INSERT INTO customers
SELECT id, 'customer' || id || '@example.com',
    greatest(0, pg_temp.around(recency, 6 + recency / 7)),
    greatest(1, pg_temp.around(orders, 1.5 + orders / 10)),
    greatest(5, pg_temp.around(spend, 60 + spend / 9)),
    CASE WHEN random() < pro_share THEN 'pro' ELSE 'basic' END,
    random() < churn,
    kind
FROM generate_series(1, 5000) AS id
JOIN (VALUES
    ('occasional', int4range(0, 8),   45,  6,  350, 0.10, 0.15),
    ('lapsed',     int4range(8, 13), 190,  4,  300, 0.05, 0.70),
    ('frequent',   int4range(13, 17), 20, 30,  800, 0.30, 0.05),
    ('premium',    int4range(17, 20), 30, 18, 2600, 0.90, 0.03)
) AS kinds (kind, twentieths, recency, orders, spend, pro_share, churn) ON twentieths @> id % 20
ORDER BY id;

DROP FUNCTION pg_temp.around;
