-- Deleting runs, versions and people. All of it is plain DELETE, which blocks no reader.

CREATE OR REPLACE FUNCTION dbcluster_private.delete_labels(run bigint)
RETURNS void LANGUAGE sql SET search_path FROM CURRENT AS $$
    DELETE FROM labels
    WHERE run_id = run AND (key_int IS NOT NULL OR key_uuid IS NOT NULL OR key_text IS NOT NULL)
$$;

-- When an attempt ends, its labels have either become a run's or are of no use.
CREATE OR REPLACE FUNCTION dbcluster_private.settle_label_parts()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM label_parts WHERE run_id = OLD.id;
    IF FOUND AND NEW.status IS DISTINCT FROM 'succeeded' THEN
        PERFORM delete_labels(OLD.id);
    END IF;
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER settle_label_parts AFTER UPDATE OF status OR DELETE ON dbcluster.jobs
FOR EACH ROW WHEN (OLD.status = 'running') EXECUTE FUNCTION dbcluster_private.settle_label_parts();

-- The tables that are too large for a foreign key.
CREATE OR REPLACE FUNCTION dbcluster_private.delete_rows_of_run()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM delete_labels(OLD.run_id);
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
    PERFORM FROM models WHERE model = job.model AND caller_acts_as(owner) FOR NO KEY UPDATE;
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
       OR (model = owned.model AND caller_acts_as(owner))
$$;

CREATE OR REPLACE FUNCTION dbcluster.delete_model(model text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    owned constant models := own_model(model);
BEGIN
    UPDATE models SET published_run = NULL WHERE models.model = owned.model;
    PERFORM clear_members(model);
    DELETE FROM dbcluster.jobs WHERE id IN (SELECT id FROM jobs_of_model(owned));
    DELETE FROM models WHERE models.model = owned.model;
END
$$;

-- Gives the number of labels removed.
CREATE OR REPLACE FUNCTION dbcluster.forget(model text, row_key text)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
#variable_conflict use_column
DECLARE
    owned constant models := own_model(forget.model);
    all_runs constant bigint[] := ARRAY(SELECT id FROM jobs_of_model(owned));
    unfinished constant bigint := (SELECT min(id) FROM jobs_of_model(owned) WHERE finished_at IS NULL);
    as_int constant bigint := CASE WHEN forget.row_key ~ '^-?\d{1,19}$' THEN
        CASE WHEN forget.row_key::numeric BETWEEN -9223372036854775808 AND 9223372036854775807
            THEN forget.row_key::bigint END END;
    as_uuid constant uuid := CASE WHEN forget.row_key ~* '^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$'
        THEN forget.row_key::uuid END;
    run record;
    removed integer := 0;
BEGIN
    IF forget.row_key IS NULL THEN
        RAISE 'the key to forget is NULL' USING ERRCODE = 'DC001', HINT = 'Give the row''s key as text.';
    ELSIF unfinished IS NOT NULL THEN
        RAISE 'job % of model "%" has not ended, and may hold that row', unfinished, owned.model
            USING ERRCODE = 'DC001', HINT = 'Wait for it or cancel it, then call forget() again.';
    END IF;

    FOR run IN
        SELECT run_id AS id,
            CASE key_kind WHEN 'int' THEN as_int::text WHEN 'uuid' THEN as_uuid::text ELSE forget.row_key END AS key
        FROM runs WHERE run_id = ANY (all_runs)
    LOOP
        -- A tree's kept input is packed, so it goes whole.
        IF EXISTS (SELECT FROM nodes WHERE run_id = run.id AND row_key = run.key)
            OR EXISTS (SELECT FROM excluded_rows WHERE run_id = run.id AND row_key = run.key)
        THEN
            DELETE FROM chunks WHERE job_id = run.id;
            DELETE FROM inputs WHERE job_id = run.id;
        END IF;
        DELETE FROM labels
        WHERE run_id = run.id AND (key_int = as_int OR key_uuid = as_uuid OR key_text = forget.row_key);
        removed := removed + FOUND::int;
        DELETE FROM excluded_rows WHERE run_id = run.id AND row_key = run.key;
        DELETE FROM exemplars WHERE run_id = run.id AND row_key = run.key;
        DELETE FROM projections WHERE run_id = run.id AND row_key = run.key;
        DELETE FROM anchors WHERE run_id = run.id AND row_key = run.key;
        UPDATE nodes SET row_key = NULL WHERE run_id = run.id AND row_key = run.key;
        UPDATE clusters SET medoid_key = NULL WHERE run_id = run.id AND medoid_key = run.key;
    END LOOP;

    DELETE FROM members
    WHERE model = owned.model AND (key_int = as_int OR key_uuid = as_uuid OR key_text = forget.row_key);
    UPDATE dbcluster.jobs SET options = options - 'init'
    WHERE id = ANY (all_runs) AND options -> 'init' @> ANY (ARRAY[to_jsonb(forget.row_key), to_jsonb(as_int)]);
    RETURN removed;
END
$$;
