-- Deleting runs, versions and people. All of it is plain DELETE, which blocks no reader.

-- The tables that are too large for a foreign key.
CREATE OR REPLACE FUNCTION dbcluster_private.delete_rows_of_run()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM label_blocks WHERE run_id = OLD.run_id;
    DELETE FROM keys WHERE key_list = -OLD.run_id;
    INSERT INTO keysets_to_sweep VALUES (OLD.keyset);
    DELETE FROM excluded_rows WHERE run_id = OLD.run_id;
    DELETE FROM nodes WHERE run_id = OLD.run_id;
    DELETE FROM contingency WHERE run_id = OLD.run_id;
    DELETE FROM profiles WHERE run_id = OLD.run_id;
    DELETE FROM exemplars WHERE run_id = OLD.run_id;
    DELETE FROM projections WHERE run_id = OLD.run_id;
    DELETE FROM anchors WHERE run_id = OLD.run_id;
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER delete_rows AFTER DELETE ON dbcluster_private.runs
FOR EACH ROW EXECUTE FUNCTION dbcluster_private.delete_rows_of_run();

-- A version's scorings go with it, and so do its cuts where it belongs to a model.
CREATE OR REPLACE FUNCTION dbcluster_private.delete_job(job bigint)
RETURNS void LANGUAGE sql SET search_path FROM CURRENT AS $$
    DELETE FROM dbcluster.jobs
    WHERE id = job OR (base_run = job AND EXISTS (SELECT FROM runs WHERE run_id = job AND model IS NOT NULL))
$$;

CREATE OR REPLACE FUNCTION dbcluster.delete_run(run_id bigint)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    job constant dbcluster.jobs := own_job(run_id);
    published bigint;
BEGIN
    -- A first version brings its model along as it ends, so the model is looked up once more
    -- when the job can no longer change.
    PERFORM FROM models WHERE model = job.model AND caller_acts_as(owner_id) FOR NO KEY UPDATE;
    PERFORM FROM dbcluster.jobs WHERE id = job.id FOR UPDATE;
    IF EXISTS (SELECT FROM runs WHERE runs.run_id = job.id AND model IS NOT NULL) THEN
        published := (own_model(job.model)).published_run;
    END IF;
    IF published = job.id THEN
        RAISE 'run % is the published version of model "%"', job.id, job.model USING ERRCODE = 'DC001',
            HINT = 'Publish another version first, or remove it all with dbcluster.delete_model().';
    END IF;
    PERFORM delete_job(job.id);
    IF published = job.base_run THEN
        PERFORM publish_run(job.model, published);
    END IF;
END
$$;

-- Keeps the newest `keep` versions and the published one. Gives the number deleted.
CREATE OR REPLACE FUNCTION dbcluster.prune(model text, keep integer)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    owned constant models := own_model(model);
    deleted integer;
BEGIN
    IF keep IS NULL OR keep < 0 THEN
        RAISE 'keep cannot be %', keep USING ERRCODE = 'DC001', HINT = 'Give the number of versions to keep.';
    END IF;
    PERFORM delete_job(run_id)
    FROM (
        SELECT run_id FROM runs WHERE runs.model = owned.model AND task = 'fit' ORDER BY version DESC OFFSET keep
    ) AS old
    WHERE run_id IS DISTINCT FROM owned.published_run;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted;
END
$$;

-- The jobs whose rows a model stores or is about to: its fits, scorings and cuts.
CREATE OR REPLACE FUNCTION dbcluster_private.jobs_of_model(owned dbcluster_private.models)
RETURNS SETOF dbcluster.jobs LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT * FROM dbcluster.jobs
    WHERE id IN (SELECT run_id FROM runs WHERE model = owned.model)
       OR base_run IN (SELECT run_id FROM runs WHERE model = owned.model)
       OR (model = owned.model AND inherits(holder_id, owned.owner_id))
$$;

CREATE OR REPLACE FUNCTION dbcluster.delete_model(model text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    owned constant models := own_model(model);
BEGIN
    DELETE FROM current_blocks c WHERE c.model = owned.model;
    UPDATE models SET published_run = NULL WHERE models.model = owned.model;
    DELETE FROM dbcluster.jobs WHERE id IN (SELECT id FROM jobs_of_model(owned));
    DELETE FROM models WHERE models.model = owned.model;
END
$$;

-- A medoid is a row's own values, and a cluster's figures must not outlast all of its rows.
CREATE OR REPLACE FUNCTION dbcluster_private.forget_in_cluster(run dbcluster_private.runs, its_cluster integer, key text)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    own clusters;
    was_medoid boolean;
    stand_in stand_ins;
    algorithm text;
BEGIN
    UPDATE clusters SET medoid_key = NULL WHERE run_id = run.run_id AND medoid_key = key;
    was_medoid := FOUND;
    SELECT * INTO own FROM clusters WHERE run_id = run.run_id AND cluster = its_cluster;
    IF own.n_forgotten = own.size THEN
        UPDATE clusters SET description = NULL WHERE run_id = own.run_id AND cluster = own.cluster;
        DELETE FROM profiles WHERE run_id = own.run_id AND cluster = own.cluster;
        DELETE FROM rules WHERE run_id = own.run_id AND cluster = own.cluster;
        DELETE FROM contingency WHERE run_id = own.run_id AND cluster = own.cluster;
        DELETE FROM stand_ins WHERE run_id = own.run_id AND cluster = own.cluster;
        DELETE FROM anchors WHERE run_id = own.run_id AND cluster = own.cluster;
        UPDATE som_units SET weights = '{}', scaled_weights = '{}' WHERE run_id = own.run_id AND cluster = own.cluster;
    END IF;

    algorithm := coalesce(
        (SELECT g.algorithm FROM groups g WHERE run_id = own.run_id AND group_number = own.group_number), run.algorithm);
    -- A scoring's centres are copies of its version's, and change with them.
    IF run.task <> 'score' AND (own.n_forgotten = own.size
        OR was_medoid AND (traits(algorithm) -> 'has_medoids' = 'true' OR run.options ->> 'distance' = 'gower'))
    THEN
        SELECT * INTO stand_in FROM stand_ins WHERE run_id = own.run_id AND cluster = own.cluster;
        UPDATE clusters SET centre = stand_in.centre, scaled_centre = stand_in.scaled_centre
        WHERE cluster = own.cluster
          AND run_id IN (SELECT run_id FROM runs WHERE run_id = own.run_id OR (base_run = own.run_id AND task = 'score'));
        UPDATE anchors SET point = stand_in.scaled_centre
        WHERE run_id = own.run_id AND cluster = own.cluster AND row_key IS NULL;
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.without_element(elements anyarray, slot integer)
RETURNS anyarray LANGUAGE plpgsql IMMUTABLE STRICT SET search_path FROM CURRENT AS $$
DECLARE
    rest ALIAS FOR $0;
BEGIN
    rest := elements;
    rest[slot + 1] := NULL;
    RETURN rest;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.forget_label(run bigint, its_block integer, slot integer)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE label_blocks
    SET present = set_bit(present, slot, 0), outliers = set_bit(outliers, slot, 0),
        clusters = (
            SELECT string_agg(set_byte(substr(clusters, start, 224), slot, 0), '' ORDER BY start)
            FROM generate_series(1, length(clusters), 224) AS start),
        distances = without_element(distances, slot), silhouettes = without_element(silhouettes, slot),
        probabilities = without_element(probabilities, slot), units = without_element(units, slot)
    WHERE run_id = run AND block = its_block;
END
$$;

-- Takes a key out of a run's keyset and its own list, once no run has a label for it.
CREATE OR REPLACE FUNCTION dbcluster_private.forget_key(run dbcluster_private.runs, key text)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    gone keys;
BEGIN
    FOR gone IN
        EXECUTE format('DELETE FROM keys WHERE key_list IN ($1, $2) AND %I = %L RETURNING *', key_column(run.run_id), key)
        USING run.keyset, run.key_list
    LOOP
        UPDATE key_blocks
        SET present = set_bit(present, gone.slot, 0), keys = keep_packed_keys(keys, set_bit(present, gone.slot, 0))
        WHERE keyset = gone.key_list AND block = gone.block;
    END LOOP;
END
$$;

-- `key` is spelled as the run's row_key is. False if the run has no label for it.
CREATE OR REPLACE FUNCTION dbcluster_private.forget_row(run dbcluster_private.runs, key text)
RETURNS boolean LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    label record;
BEGIN
    EXECUTE format('SELECT * FROM labels WHERE run_id = $1 AND %I = %L', key_column(run.run_id), key)
    INTO label USING run.run_id;
    PERFORM forget_label(run.run_id, label.block, label.slot) WHERE label.run_id IS NOT NULL;
    DELETE FROM excluded_rows WHERE run_id = run.run_id AND row_key = key;
    IF NOT FOUND AND label.run_id IS NULL THEN
        RETURN false;
    END IF;

    UPDATE runs SET n_forgotten = n_forgotten + (label.run_id IS NOT NULL)::integer WHERE run_id = run.run_id RETURNING * INTO run;
    UPDATE clusters SET n_forgotten = n_forgotten + 1 WHERE run_id = run.run_id AND cluster = label.cluster;
    PERFORM forget_words(run.run_id, label.cluster, key);
    PERFORM forget_names(run, label.cluster);

    -- A tree's kept input is packed, so it goes whole.
    DELETE FROM chunks WHERE job_id = run.run_id;
    DELETE FROM inputs WHERE job_id = run.run_id;
    -- So do a cut's anchors, and it can then no longer be promoted.
    DELETE FROM packed_anchors WHERE run_id = run.run_id;
    DELETE FROM distributions WHERE run_id = run.run_id AND run.model IS NULL;

    PERFORM forget_current(model, label.block, label.slot) FROM models
    WHERE model = run.model AND run.keyset = (SELECT keyset FROM runs WHERE run_id = published_run);
    DELETE FROM exemplars WHERE run_id = run.run_id AND row_key = key;
    DELETE FROM projections WHERE run_id = run.run_id AND row_key = key;
    DELETE FROM anchors WHERE run_id = run.run_id AND row_key = key;
    UPDATE nodes SET row_key = NULL WHERE run_id = run.run_id AND row_key = key;
    PERFORM forget_in_cluster(run, label.cluster, key);

    -- A map's unit is drawn to its only row, and the distributions of one row are its values.
    UPDATE som_units SET weights = '{}', scaled_weights = '{}' WHERE run_id = run.run_id AND unit = label.unit AND hits = 1;
    IF FOUND THEN
        DELETE FROM anchors WHERE run_id = run.run_id AND position = label.unit - 1;
    END IF;
    DELETE FROM distributions WHERE run_id = run.run_id AND run.n_rows = run.n_forgotten AND label.run_id IS NOT NULL;
    RETURN label.run_id IS NOT NULL;
END
$$;

-- Gives the number of labels removed.
CREATE OR REPLACE FUNCTION dbcluster.forget(model text, row_key text)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    owned constant models := own_model(model);
    all_jobs constant bigint[] := ARRAY(SELECT id FROM jobs_of_model(owned));
    unfinished bigint;
    n_labels integer;
    patterns text[];
    held_by runs[];
    held_as text[];
BEGIN
    -- From here on, no job can take up the model's keys.
    PERFORM FROM keysets WHERE keyset IN (SELECT keyset FROM runs WHERE run_id = ANY (all_jobs)) FOR UPDATE;
    unfinished := (SELECT min(id) FROM jobs_of_model(owned) WHERE finished_at IS NULL);
    IF row_key IS NULL THEN
        RAISE 'the key to forget is NULL' USING ERRCODE = 'DC001', HINT = 'Give the row''s key as text.';
    ELSIF unfinished IS NOT NULL THEN
        RAISE 'job % of model "%" has not ended, and may hold that row', unfinished, model
            USING ERRCODE = 'DC001', HINT = 'Wait for it or cancel it, then call forget() again.';
    ELSIF (SELECT count(DISTINCT numbering) > 1 FROM runs WHERE runs.model = owned.model) THEN
        RAISE 'the key of model "%" only counts the rows, so % may be someone else in each of its runs', model, row_key
            USING ERRCODE = 'DC001', HINT = 'Delete the row from the source, refit, and call dbcluster.prune(model, 1).';
    END IF;

    patterns := key_patterns(row_key, all_jobs);
    UPDATE dbcluster.jobs SET options = options - 'init'
    WHERE id = ANY (all_jobs) AND EXISTS (
        SELECT FROM jsonb_path_query(options, '$.init[*]') AS start, unnest(patterns) AS pattern
        WHERE start #>> '{}' ~* ('^' || pattern || '$'));
    UPDATE dbcluster.jobs SET error = 'forget() removed this message, as it may have named the row', errors = '[]'
    WHERE id = ANY (all_jobs) AND EXISTS (
        SELECT FROM unnest(patterns) AS pattern WHERE error ~ ('(?<!\w)' || pattern || '(?!\w)'));

    -- Runs share their keys, so a key goes only after all of its labels.
    SELECT array_agg(r), array_agg(spelling) INTO held_by, held_as
    FROM runs r, LATERAL (SELECT DISTINCT spellings_in_run(r, row_key, patterns)) AS _ (spelling)
    WHERE run_id = ANY (all_jobs);
    SELECT count(*) FILTER (WHERE forget_row(held_by[i], held_as[i])) INTO n_labels
    FROM generate_subscripts(held_by, 1) AS i;
    PERFORM forget_key(held_by[i], held_as[i]) FROM generate_subscripts(held_by, 1) AS i;
    RETURN n_labels;
END
$$;

-- A key in its own type, or several columns as a row.
CREATE OR REPLACE FUNCTION dbcluster.forget(model text, row_key anyelement)
RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    RETURN dbcluster.forget(model, row_key::text);
END
$$;

CREATE OR REPLACE FUNCTION dbcluster.forget(model text, row_key uuid)
RETURNS integer LANGUAGE sql RETURN dbcluster.forget(model, row_key::text);

-- A smaller integer would fit both bigint and anyelement, so each needs a form of its own.
CREATE OR REPLACE FUNCTION dbcluster.forget(model text, row_key bigint)
RETURNS integer LANGUAGE sql RETURN dbcluster.forget(model, row_key::text);

CREATE OR REPLACE FUNCTION dbcluster.forget(model text, row_key integer)
RETURNS integer LANGUAGE sql RETURN dbcluster.forget(model, row_key::text);

CREATE OR REPLACE FUNCTION dbcluster.forget(model text, row_key smallint)
RETURNS integer LANGUAGE sql RETURN dbcluster.forget(model, row_key::text);
