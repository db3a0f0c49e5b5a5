-- Keeps what the views in 47_history_views.sql read, so that they need not count labels.
--
-- A version's fit and scorings are its labellings. Each lays its labels over those before it, in
-- the order of their ids, and a row that it lacks keeps its label. `flows` counts that whole
-- population after each labelling. Whatever fires these triggers holds the model's row lock.

CREATE OR REPLACE FUNCTION dbcluster_private.labellings_of(fit bigint)
RETURNS SETOF dbcluster_private.runs LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT * FROM dbcluster_private.runs WHERE run_id = fit OR (base_run = fit AND task = 'score')
$$;

-- The fit that a labelling belongs to. NULL for a run of no model.
CREATE OR REPLACE FUNCTION dbcluster_private.version_of(run bigint)
RETURNS bigint LANGUAGE sql STABLE
RETURN (
    SELECT CASE task WHEN 'score' THEN base_run ELSE run_id END FROM dbcluster_private.runs
    WHERE run_id = run AND model IS NOT NULL);

CREATE OR REPLACE FUNCTION dbcluster_private.segment_in(run bigint, number integer)
RETURNS integer LANGUAGE sql STABLE STRICT
RETURN coalesce((SELECT segment_id FROM dbcluster_private.clusters WHERE run_id = run AND cluster = number), -1);

-- The clusters that a block's `wanted` slots had before a labelling, with NULL for those that had
-- none. It goes back from one labelling to the next until it has them all, which is mostly at once.
CREATE OR REPLACE FUNCTION dbcluster_private.clusters_before(run bigint, its_block integer, wanted bit)
RETURNS TABLE (earlier_clusters integer[]) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    WITH RECURSIVE back (run_id, missing, found, clusters) AS (
        SELECT run, wanted::bit(224), NULL::bit(224), NULL::bytea
        UNION ALL
        SELECT previous_run, coalesce(missing & ~b.present, missing)::bit(224), (missing & b.present)::bit(224), b.clusters
        FROM back,
            LATERAL (SELECT previous_run FROM dbcluster_private.labellings WHERE run_id = back.run_id OFFSET 0) AS l
            LEFT JOIN LATERAL (
                SELECT present, clusters FROM dbcluster_private.label_blocks
                WHERE run_id = l.previous_run AND block = its_block OFFSET 0
            ) AS b ON true
        WHERE bit_count(missing) > 0
    )
    SELECT array_agg(CASE WHEN found IS NOT NULL THEN dbcluster_private.cluster_at(clusters, slot) END ORDER BY slot)
    FROM generate_series(0, 223) AS slot
    LEFT JOIN (SELECT * FROM back WHERE bit_count(found) > 0) AS sources ON dbcluster_private.is_set(found, slot);
END;

-- A labelling's own rows by segment before and after, counted from the labels.
CREATE OR REPLACE FUNCTION dbcluster_private.count_labels(run bigint)
RETURNS TABLE (from_segment_id integer, to_segment_id integer, count bigint)
LANGUAGE sql STABLE SET search_path FROM CURRENT SET jit = off AS $$
    SELECT segment_in(run, before), segment_in(run, after), n_rows
    FROM (
        SELECT earlier_clusters[slot + 1], cluster_at(clusters, slot), count(*)
        FROM label_blocks, clusters_before(run, block, present), generate_series(0, 223) AS slot
        WHERE run_id = run AND is_set(present, slot)
        GROUP BY 1, 2
    ) AS pairs (before, after, n_rows)
$$;

-- The same, as the worker counted them. That holds only while the run is its version's newest.
CREATE OR REPLACE FUNCTION dbcluster_private.reported_counts(fit bigint, run bigint)
RETURNS TABLE (from_segment_id integer, to_segment_id integer, count bigint)
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT from_segment_id, to_segment_id, count FROM transitions WHERE run_id = run AND run <> fit
    UNION ALL
    SELECT NULL, segment_id, size FROM clusters WHERE run_id = run AND run = fit
    UNION ALL
    SELECT NULL, -1, n_rows - (SELECT coalesce(sum(size), 0) FROM clusters WHERE run_id = run)::bigint
    FROM runs WHERE run_id = run AND run = fit
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.count_flows(fit bigint, run bigint, use_reported boolean)
RETURNS void LANGUAGE sql SET search_path FROM CURRENT SET jit = off AS $$
    DELETE FROM flows WHERE run_id = run;

    WITH scored AS (
        SELECT * FROM reported_counts(fit, run) WHERE use_reported
        UNION ALL
        SELECT * FROM count_labels(run) WHERE NOT use_reported
    )
    INSERT INTO flows
    SELECT run, before, after, sum(n_rows), sum(n_scored)
    FROM (
        SELECT from_segment_id, to_segment_id, count, count FROM scored
        -- Those that stay as they are: all that were there, less the scored ones.
        UNION ALL
        SELECT to_segment_id, to_segment_id, count, 0 FROM flows
        WHERE run_id = (SELECT previous_run FROM labellings WHERE run_id = run)
        UNION ALL
        SELECT from_segment_id, from_segment_id, -count, 0 FROM scored WHERE from_segment_id IS NOT NULL
    ) AS parts (before, after, n_rows, n_scored)
    GROUP BY before, after HAVING sum(n_rows) > 0;
$$;

-- Brings a version's history up to date after the labelling `changed` has come or gone.
CREATE OR REPLACE FUNCTION dbcluster_private.recount(fit bigint, changed bigint, is_fresh boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    affected constant bigint[] := ARRAY(SELECT run_id FROM labellings_of(fit) WHERE run_id >= changed ORDER BY run_id);
    run bigint;
    was_whole boolean;
BEGIN
    -- Partial is judged by the largest run so far. The population is no guide, as it keeps for
    -- ever the customers who have left the source.
    INSERT INTO labellings
    SELECT * FROM (
        SELECT run_id, CASE WHEN NOT is_renumbered(numbering, lag(numbering) OVER in_order) THEN lag(run_id) OVER in_order END,
            n_rows < 0.75 * max(n_rows) OVER in_order
        FROM labellings_of(fit) WINDOW in_order AS (ORDER BY run_id)
    ) AS chain WHERE run_id >= changed
    ON CONFLICT (run_id) DO UPDATE SET previous_run = excluded.previous_run, is_partial = excluded.is_partial;

    FOREACH run IN ARRAY affected LOOP
        was_whole := (SELECT bool_and(count = n_scored) FROM flows WHERE run_id = run);
        -- A scoring has no transitions if its version was not the published one when it ended.
        PERFORM count_flows(fit, run, use_reported => is_fresh AND affected = ARRAY[changed]
            AND (run = fit OR EXISTS (SELECT FROM transitions WHERE run_id = run)));
        -- A run that labels every row hides the change from those after it.
        EXIT WHEN was_whole AND (SELECT bool_and(count = n_scored) FROM flows WHERE run_id = run);
    END LOOP;
END
$$;

-- Adds one row to a labelling's flows, or takes one away. `given` is its cluster in that run, if any.
CREATE OR REPLACE FUNCTION dbcluster_private.count_row(run bigint, before integer, given integer, change integer)
RETURNS void LANGUAGE sql SET search_path FROM CURRENT AS $$
    INSERT INTO flows AS f
    SELECT run, segment_in(run, before), segment_in(run, coalesce(given, before)), change, change * (given IS NOT NULL)::integer
    WHERE coalesce(given, before) IS NOT NULL
    ON CONFLICT (run_id, from_segment_id, to_segment_id)
    DO UPDATE SET count = f.count + excluded.count, n_scored = f.n_scored + excluded.n_scored;

    DELETE FROM flows WHERE run_id = run AND count = 0;
$$;

-- forget() has taken a row's label out of a run. Up to the next run that has the row, it now counts
-- as it did before this one.
CREATE OR REPLACE FUNCTION dbcluster_private.uncount_label()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    slot constant integer := position(B'1' IN OLD.present & ~NEW.present) - 1;
    lost constant integer := cluster_at(OLD.clusters, slot);
    fit constant bigint := version_of(OLD.run_id);
    before constant integer := (
        SELECT earlier_clusters[slot + 1] FROM clusters_before(OLD.run_id, OLD.block, OLD.present & ~NEW.present));
    later bigint;
    given integer;
BEGIN
    PERFORM count_row(OLD.run_id, before, lost, -1), count_row(OLD.run_id, before, NULL, 1) WHERE fit IS NOT NULL;
    FOR later IN SELECT run_id FROM labellings_of(fit) WHERE run_id > OLD.run_id ORDER BY run_id LOOP
        given := (SELECT cluster_at(clusters, slot) FROM label_blocks WHERE run_id = later AND block = OLD.block AND is_set(present, slot));
        PERFORM count_row(later, lost, given, -1), count_row(later, before, given, 1);
        EXIT WHEN given IS NOT NULL;
    END LOOP;
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER uncount_label AFTER UPDATE OF present ON dbcluster_private.label_blocks
FOR EACH ROW WHEN (OLD.present <> NEW.present) EXECUTE FUNCTION dbcluster_private.uncount_label();

-- Six of Okabe and Ito's colours, then others that stay apart from them under colour blindness.
-- They repeat after the twelfth. The noise, -1, is grey. dashboards/colours.py lists them too.
CREATE OR REPLACE FUNCTION dbcluster_private.colour(number integer)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN number = -1 THEN '#b4bac2' ELSE (
    '{#0072b2, #e69f00, #009e73, #cc79a7, #56b4e9, #d55e00, #332288, #882255, #664422, #eecc88, #668844, #8888ee}'::text[]
)[(number - 1) % 12 + 1] END;

-- A version's new segments take the colours that its other segments use least. The colours of
-- those that it retires come last, so that no new segment looks like the one it replaced.
CREATE OR REPLACE FUNCTION dbcluster_private.choose_colours(of_model text, fit bigint)
RETURNS void LANGUAGE sql SET search_path FROM CURRENT SET jit = off AS $$
    WITH own AS MATERIALIZED (
        SELECT segment_id, event, (SELECT colour_number FROM segments WHERE model = of_model AND segment_id = e.segment_id)
        FROM segment_events e WHERE run_id = fit
    ), preference AS (
        SELECT ARRAY(
            SELECT number FROM generate_series(1, 12) AS number LEFT JOIN own ON colour_number = number GROUP BY number
            ORDER BY count(*) FILTER (WHERE event <> 'retired'), count(event), number
        ) AS numbers
    )
    UPDATE segments s SET colour_number = numbers[(place - 1) % 12 + 1]
    FROM preference, (
        SELECT segment_id, row_number() OVER (ORDER BY event = 'retired', segment_id) AS place
        FROM own WHERE colour_number IS NULL
    ) AS new
    WHERE s.model = of_model AND s.segment_id = new.segment_id
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.add_to_history()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM recount(version_of(run_id), run_id, is_fresh => true), choose_colours(model, run_id)
    FROM runs WHERE run_id = NEW.id AND model IS NOT NULL;
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER add_to_history AFTER UPDATE OF status ON dbcluster.jobs
FOR EACH ROW WHEN (OLD.status = 'running' AND NEW.status = 'succeeded') EXECUTE FUNCTION dbcluster_private.add_to_history();

CREATE OR REPLACE FUNCTION dbcluster_private.take_from_history()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM recount(run_id, OLD.run_id) FROM runs WHERE run_id = OLD.base_run;  -- unless the version went too
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER take_from_history AFTER DELETE ON dbcluster_private.runs
FOR EACH ROW WHEN (OLD.task = 'score') EXECUTE FUNCTION dbcluster_private.take_from_history();

CREATE OR REPLACE FUNCTION dbcluster_private.record_publication()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    moment constant timestamptz := clock_timestamp();
BEGIN
    UPDATE publications SET replaced_at = moment WHERE run_id = OLD.published_run AND replaced_at IS NULL;
    INSERT INTO publications SELECT NEW.published_run, moment WHERE NEW.published_run IS NOT NULL;
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER record_publication AFTER UPDATE OF published_run ON dbcluster_private.models
FOR EACH ROW WHEN (OLD.published_run IS DISTINCT FROM NEW.published_run)
EXECUTE FUNCTION dbcluster_private.record_publication();

-- The versions that an upgrade brought along.
SELECT recount(run_id, run_id), choose_colours(model, run_id)
FROM (
    SELECT run_id, model FROM runs r
    WHERE task = 'fit' AND model IS NOT NULL AND NOT EXISTS (SELECT FROM labellings WHERE run_id = r.run_id)
    ORDER BY version
) AS uncounted;
