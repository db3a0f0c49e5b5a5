-- Publishing, naming, sharing and scoring with models.

-- Locks the model. Whatever changes a model takes this lock first, and job rows after it.
CREATE OR REPLACE FUNCTION dbcluster_private.own_model(model_name text)
RETURNS dbcluster_private.models LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    owned models;
BEGIN
    SELECT * INTO owned FROM models WHERE model = model_name AND caller_acts_as(owner_id) FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE 'you own no model "%"', model_name
            USING ERRCODE = 'DC002', HINT = 'See dbcluster.models for the models and their owners.';
    END IF;
    RETURN owned;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.published_run(model_name text)
RETURNS bigint LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    run bigint;
BEGIN
    SELECT models.published_run INTO run FROM models WHERE model = model_name;
    IF NOT FOUND THEN
        RAISE 'model "%" does not exist, or is not shared with you', model_name
            USING ERRCODE = 'DC002', HINT = 'See dbcluster.models for the models that you can use.';
    ELSIF run IS NULL THEN
        RAISE 'model "%" has no published version', model_name
            USING ERRCODE = 'DC002', HINT = 'Publish one with dbcluster.publish(model, version).';
    END IF;
    RETURN run;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster.score(model text, source text, key text DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE sql AS $$
    INSERT INTO dbcluster.jobs (base_run, source, key, options)
    VALUES (dbcluster_private.published_run(model), coalesce(source, ''), key, options)
    RETURNING id
$$;

CREATE OR REPLACE FUNCTION dbcluster.publish(model text, version integer)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    owned constant models := own_model(model);
    run constant bigint := (
        SELECT run_id FROM runs WHERE runs.model = owned.model AND runs.version = publish.version AND task = 'fit');
BEGIN
    IF run IS NULL THEN
        RAISE 'model "%" has no version %', model, version USING ERRCODE = 'DC002',
            HINT = format('Its versions are: %s.', (
                SELECT string_agg(runs.version::text, ', ' ORDER BY runs.version)
                FROM runs WHERE runs.model = owned.model AND task = 'fit'));
    ELSIF run IS DISTINCT FROM owned.published_run THEN
        PERFORM publish_run(model, run);
    END IF;
END
$$;

-- A retired segment keeps its name too, as history shows it and publish() may bring it back.
CREATE OR REPLACE FUNCTION dbcluster.name_segment(model text, segment_id integer, name text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    owned constant models := own_model(model);
    namesake constant integer := (
        SELECT s.segment_id FROM segments s WHERE s.model = owned.model AND s.segment_name = name);
BEGIN
    IF NOT EXISTS (SELECT FROM segments s WHERE s.model = owned.model AND s.segment_id = name_segment.segment_id) THEN
        RAISE 'model "%" has no segment %', model, segment_id
            USING ERRCODE = 'DC002', HINT = 'See dbcluster.segments for its segments.';
    ELSIF coalesce(btrim(name), '') = '' OR length(name) > 200 THEN
        RAISE 'a segment''s name has 1 to 200 characters' USING ERRCODE = 'DC001', HINT = 'Choose another name.';
    ELSIF name ~ '^(noise|Segment \d+)$' AND name <> 'Segment ' || segment_id THEN
        RAISE 'the name "%" is reserved', name USING ERRCODE = 'DC001', HINT = 'Choose another name.';
    ELSIF namesake <> segment_id THEN
        RAISE 'segment % of model "%" is already named "%"', namesake, model, name
            USING ERRCODE = 'DC001', HINT = 'Choose another name, or rename that segment first.';
    END IF;
    UPDATE segments s SET segment_name = name
    WHERE s.model = owned.model AND s.segment_id = name_segment.segment_id;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster.share(model text, role text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    owned constant models := own_model(model);
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = role) THEN
        RAISE 'role "%" does not exist', role USING ERRCODE = 'undefined_object',
            HINT = 'Give the name as pg_roles has it. To share with every reader, name dbcluster_reader.';
    END IF;
    INSERT INTO shares (model, role_id, owner_id) VALUES (model, enrol(role::name), owned.owner_id) ON CONFLICT DO NOTHING;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster.unshare(model text, role text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM own_model(model);
    DELETE FROM shares s WHERE s.model = unshare.model AND role_name(s.role_id) = unshare.role;
    IF NOT FOUND THEN
        RAISE 'model "%" is not shared with "%"', model, role
            USING ERRCODE = 'DC002', HINT = 'See dbcluster.shares for the roles that it is shared with.';
    END IF;
END
$$;
