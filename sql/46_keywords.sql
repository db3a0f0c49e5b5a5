-- The words that clusters are described by, and what forget() takes from them.

CREATE OR REPLACE VIEW dbcluster.keywords WITH (security_invoker) AS
SELECT run_id, cluster, feature, term, weight, rank, share,
    model, version, is_published, segment_id, segment_name
FROM dbcluster_private.keywords
JOIN dbcluster_private.shown_runs USING (run_id)
LEFT JOIN dbcluster_private.segment_of(model, run_id, cluster) ON true;

-- The end of a cluster's description, as dbcluster/core/explain/explanation.py writes it.
CREATE OR REPLACE FUNCTION dbcluster_private.leading_keywords(run bigint, its_cluster integer)
RETURNS text LANGUAGE sql STABLE
RETURN array_to_string(ARRAY(
    SELECT term FROM dbcluster_private.keywords WHERE run_id = run AND cluster = its_cluster ORDER BY rank LIMIT 5
), ', ');

-- Texts are not stored, so the forgotten row is taken to have used each of its cluster's keywords.
-- One that might now rest on a single row goes, and so does the row's name for a place.
CREATE OR REPLACE FUNCTION dbcluster_private.forget_words(run bigint, its_cluster integer, key text)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    ending constant text := leading_keywords(run, its_cluster);
BEGIN
    UPDATE keywords SET n_rows = n_rows - 1 WHERE run_id = run AND cluster = its_cluster;
    DELETE FROM keywords WHERE run_id = run AND cluster = its_cluster AND n_rows < 2;
    IF FOUND THEN
        UPDATE clusters
        SET description = nullif(rtrim(left(description, -length(ending)) || leading_keywords(run, cluster), '; '), '')
        WHERE run_id = run AND cluster = its_cluster;
    END IF;
    UPDATE clusters SET description = regexp_replace(description, '^around .*: ', '')
    WHERE (run_id, cluster) IN (SELECT run_id, cluster FROM exemplars WHERE run_id = run AND kind = 'namesake' AND row_key = key);
END
$$;
