-- What the sections Movement and Drift cover, and what they count from.
SELECT m.model,
    CASE WHEN s.run_id IS NULL THEN nothing_yet
    WHEN previous_run IS NULL THEN scored || ' Their key only counts the rows, so all are taken as new.'
    ELSE concat(scored, ' Since the ',
        CASE WHEN previous_run = m.run_id THEN 'fit' ELSE 'scoring' END, ' of ', previous, ', ',
        to_char(n_moved, 'FM999,999,999,990'), ' changed segment and ', to_char(n_new, 'FM999,999,999,990'), ' were added.',
        CASE WHEN n_scored < n_total THEN ' Rows that were not scored keep their segment.' END)
    END AS movement,
    CASE WHEN s.run_id IS NULL THEN nothing_yet ELSE concat(scored, ' They are compared with the fit of ', fitted, '.',
        CASE WHEN is_partial THEN ' So few may be unlike the others, and their drift is not judged. Segment shares count all rows.' END)
    END AS drift
FROM dbcluster.models m
LEFT JOIN dbcluster.scorings s ON s.model = m.model AND is_current,
    LATERAL (SELECT
        concat('Version ', m.version, ' has not scored any rows since it was fitted, so nothing has moved or drifted.') AS nothing_yet,
        concat('On ', to_char(finished_at AT TIME ZONE 'UTC', 'FMDD Mon YYYY'), ', version ', m.version, ' scored ',
            CASE WHEN n_scored = n_total THEN 'all' ELSE to_char(n_scored, 'FM999,999,999,990') || ' of' END,
            ' ', to_char(n_total, 'FM999,999,999,990'), ' rows.') AS scored,
        to_char(previous_at AT TIME ZONE 'UTC', 'FMDD Mon YYYY') AS previous,
        to_char(fitted_at AT TIME ZONE 'UTC', 'FMDD Mon YYYY') AS fitted
    ) AS words
WHERE m.version IS NOT NULL
