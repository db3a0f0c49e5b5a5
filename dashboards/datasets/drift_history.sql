-- The 8 least stable features in the published version's last 12 whole scorings.
WITH whole AS (
    SELECT model, feature, psi,
        to_char(finished_at AT TIME ZONE 'UTC', 'YYYY-MM-DD') || ', run ' || d.run_id AS scoring,
        dense_rank() OVER (PARTITION BY model ORDER BY d.run_id DESC) AS age
    FROM dbcluster.drift d
    JOIN dbcluster.models USING (model, version)
    WHERE kind = 'feature' AND NOT is_partial
), recent AS (
    SELECT *, max(psi) OVER (PARTITION BY model, feature) AS worst FROM whole WHERE age <= 12
), ranked AS (
    SELECT *, dense_rank() OVER (PARTITION BY model ORDER BY worst DESC, feature) AS place FROM recent
)
SELECT model, scoring, feature, psi FROM ranked WHERE place <= 8
