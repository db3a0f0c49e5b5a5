-- Whose work is whose. Roles are named by their id in the table `roles`.
--
-- A job's owner is the role that submitted it. Its holder is the role that may see and manage it:
-- the holder of the run or the owner of the model that it builds on, or else its owner. So what a
-- member does with a team's work stays with the team.

-- The role's id, which it gets the first time that it submits a job or is given a share.
CREATE OR REPLACE FUNCTION dbcluster_private.enrol(role_name name)
RETURNS integer LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    role_id integer := (SELECT min(id) FROM roles WHERE role_oid = to_regrole(quote_ident(role_name)));
BEGIN
    IF role_id IS NULL THEN
        INSERT INTO roles (name) SELECT rolname FROM pg_roles WHERE rolname = role_name RETURNING id INTO role_id;
    END IF;
    RETURN role_id;
END
$$;

-- NULL once the role has been dropped.
CREATE OR REPLACE FUNCTION dbcluster_private.live_role_name(role_id integer)
RETURNS name LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT rolname FROM dbcluster_private.roles JOIN pg_roles ON oid = role_oid WHERE id = role_id);

-- The name to show: today's, or the last that a dropped role had.
CREATE OR REPLACE FUNCTION dbcluster_private.role_name(role_id integer)
RETURNS name LANGUAGE sql STABLE PARALLEL SAFE
RETURN (
    SELECT coalesce(rolname, name) FROM dbcluster_private.roles LEFT JOIN pg_roles ON oid = role_oid
    WHERE id = role_id
);

-- Brings the stored names up to date: those that a restore will look up, and jobs.owner.
-- Rights don't depend on it. Workers call it every few seconds, so it waits for no lock.
CREATE OR REPLACE FUNCTION dbcluster_private.follow_roles()
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE roles SET name = role_name(id), is_gone = live_role_name(id) IS NULL
    WHERE id = ANY (ARRAY(
        SELECT id FROM roles WHERE NOT is_gone AND name IS DISTINCT FROM live_role_name(id)
        FOR NO KEY UPDATE SKIP LOCKED));

    UPDATE dbcluster.jobs SET owner = role_name(owner_id)
    WHERE id = ANY (ARRAY(
        SELECT stale.id FROM roles, LATERAL (
            -- Unlike <>, these two comparisons can use the index.
            SELECT id FROM dbcluster.jobs
            WHERE (owner_id = roles.id AND owner < roles.name) OR (owner_id = roles.id AND owner > roles.name)
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS stale));
END
$$;

-- Whether one role has the rights of another.
CREATE OR REPLACE FUNCTION dbcluster_private.inherits(member_id integer, role_id integer)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN member_id = role_id OR EXISTS (
    SELECT FROM dbcluster_private.roles member, dbcluster_private.roles team
    WHERE member.id = member_id AND team.id = role_id AND pg_has_role(member.role_oid, team.role_oid, 'USAGE')
);

-- The roles whose rights the current role has. Row security calls it in every query, and PL/pgSQL
-- keeps its plan from one to the next.
CREATE OR REPLACE FUNCTION dbcluster_private.my_roles()
RETURNS integer[] LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM roles WHERE pg_has_role(role_oid, 'USAGE'));
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.acts_as(role_id integer)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN EXISTS (SELECT FROM dbcluster_private.roles WHERE id = role_id AND pg_has_role(role_oid, 'USAGE'));

-- The session's role. ANALYZE, REFRESH MATERIALIZED VIEW and the like run a table owner's code in
-- an administrator's session, which must not pass for the administrator. PostgreSQL refuses
-- UNLISTEN in just those operations.
CREATE OR REPLACE FUNCTION dbcluster_private.caller()
RETURNS name LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    UNLISTEN dbcluster_no_channel;
    RETURN coalesce(nullif(current_setting('role'), 'none')::name, session_user);
EXCEPTION WHEN insufficient_privilege THEN
    RAISE 'runs and models cannot be changed from a materialized view, an index or maintenance'
        USING ERRCODE = 'insufficient_privilege', HINT = 'Call the function in a statement of its own.';
END
$$;

-- acts_as for a SECURITY DEFINER function, where the current role is ours. The schema's owner
-- acts for every role, even one that is gone.
CREATE OR REPLACE FUNCTION dbcluster_private.caller_acts_as(role_id integer)
RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM dbcluster_private.roles, pg_namespace, dbcluster_private.caller()
    WHERE id = role_id AND nspname = 'dbcluster_private'
      AND (pg_has_role(caller, role_oid, 'USAGE') OR pg_has_role(caller, nspowner, 'USAGE'))
);

-- Triggers fire in the order of their names, so this sees the job as `admit` left it.
CREATE OR REPLACE FUNCTION dbcluster_private.set_job_roles()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    NEW.owner_id := enrol(current_user);
    NEW.holder_id := coalesce(
        (SELECT owner_id FROM models WHERE model = NEW.model AND acts_as(owner_id)),
        (SELECT holder_id FROM runs WHERE run_id = NEW.base_run AND acts_as(holder_id)),
        NEW.owner_id);
    RETURN NEW;
END
$$;

CREATE OR REPLACE TRIGGER set_roles BEFORE INSERT ON dbcluster.jobs
FOR EACH ROW EXECUTE FUNCTION dbcluster_private.set_job_roles();

-- A run repeats its job's roles, as a share shows the run but not the job.
CREATE OR REPLACE FUNCTION dbcluster_private.set_run_roles()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    -- The model may have been created after the job was submitted. Its owner holds the job from now on.
    UPDATE dbcluster.jobs SET holder_id = m.owner_id
    FROM models m WHERE id = NEW.run_id AND m.model = NEW.model AND holder_id <> m.owner_id;
    SELECT owner_id, holder_id INTO NEW.owner_id, NEW.holder_id FROM dbcluster.jobs WHERE id = NEW.run_id;
    RETURN NEW;
END
$$;

CREATE OR REPLACE TRIGGER set_roles BEFORE INSERT ON dbcluster_private.runs
FOR EACH ROW EXECUTE FUNCTION dbcluster_private.set_run_roles();

-- The roles that a name stands for in reassign(): the dropped ones of that name while they still
-- have anything, and else the role that bears it now.
CREATE OR REPLACE FUNCTION dbcluster_private.roles_named(old_role text)
RETURNS integer[] LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT array_agg(id) FROM roles
    WHERE role_name(id) = old_role AND (
        EXISTS (SELECT FROM dbcluster.jobs WHERE roles.id IN (owner_id, holder_id))
        OR EXISTS (SELECT FROM models WHERE owner_id = roles.id)
        OR EXISTS (SELECT FROM shares WHERE role_id = roles.id))
    GROUP BY live_role_name(id)
    ORDER BY live_role_name(id) NULLS FIRST
    LIMIT 1
$$;

-- The schema's owner passes on a role's work, and ends what is shared with it. Where both names are
-- the same, a new role takes over from a dropped one, shares included. Gives the number of jobs.
CREATE OR REPLACE FUNCTION dbcluster.reassign(old_role text, new_role text)
RETURNS bigint LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    old_ids constant integer[] := roles_named(old_role);
    new_id constant integer := enrol(new_role::name);
    n_jobs bigint;
    reference record;
BEGIN
    IF new_id IS NULL THEN
        RAISE 'role "%" does not exist', new_role
            USING ERRCODE = 'undefined_object', HINT = 'Give the name as pg_roles has it.';
    END IF;
    PERFORM FROM models WHERE owner_id = ANY (old_ids) FOR NO KEY UPDATE;  -- before any job's row
    PERFORM FROM dbcluster.jobs WHERE ARRAY[owner_id, holder_id] && old_ids FOR NO KEY UPDATE;
    GET DIAGNOSTICS n_jobs = ROW_COUNT;
    -- Its worker may have written part of the run for the old role.
    IF EXISTS (SELECT FROM dbcluster.jobs WHERE ARRAY[owner_id, holder_id] && old_ids AND status = 'running') THEN
        RAISE 'a job of "%" is running', old_role
            USING ERRCODE = 'DC001', HINT = 'Let it end or cancel it, then call reassign() again.';
    END IF;

    INSERT INTO shares (model, role_id, owner_id)
    SELECT model, new_id, owner_id FROM shares WHERE role_id = ANY (old_ids) AND old_role = new_role
    ON CONFLICT DO NOTHING;
    DELETE FROM shares WHERE role_id = ANY (old_ids) AND role_id <> new_id;

    FOR reference IN
        SELECT conrelid::regclass AS table_id, attname
        FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
        WHERE confrelid = 'roles'::regclass
    LOOP
        EXECUTE format('UPDATE %s SET %2$I = $1 WHERE %2$I = ANY ($2)', reference.table_id, reference.attname)
        USING new_id, old_ids;
    END LOOP;
    PERFORM follow_roles();
    RETURN n_jobs;
END
$$;
