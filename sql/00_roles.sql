-- The two roles, and how our functions tell who is asking.

DO $$
DECLARE
    role_name text;
BEGIN
    FOREACH role_name IN ARRAY ARRAY['dbcluster_user', 'dbcluster_reader'] LOOP
        CONTINUE WHEN to_regrole(role_name) IS NOT NULL;
        BEGIN
            EXECUTE format('CREATE ROLE %I NOLOGIN', role_name);
        EXCEPTION
            WHEN duplicate_object OR unique_violation THEN
                NULL;  -- Roles span the server, and another database's migration got there first.
            WHEN insufficient_privilege THEN
                RAISE 'the role % does not exist, and "%" may not create roles', role_name, current_user
                    USING ERRCODE = 'insufficient_privilege',
                    HINT = 'Have an administrator run "CREATE ROLE dbcluster_user; CREATE ROLE '
                        'dbcluster_reader;", then migrate again.';
        END;
    END LOOP;
END
$$;

-- Whether the current role has the rights of the named one, which may have been dropped.
CREATE OR REPLACE FUNCTION dbcluster_private.acts_as(role_name name)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(pg_has_role(to_regrole(quote_ident(role_name))::oid, 'USAGE'), false);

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

-- acts_as for a SECURITY DEFINER function, where the current role is ours.
CREATE OR REPLACE FUNCTION dbcluster_private.caller_acts_as(role_name name)
RETURNS boolean LANGUAGE sql STABLE
RETURN coalesce(pg_has_role(dbcluster_private.caller(), to_regrole(quote_ident(role_name))::oid, 'USAGE'), false);

-- Owners are kept by name, as names are what survives a dump. So before a name is given up, the
-- schema's owner passes on what it owns and ends what is shared with it. Gives the number of jobs.
CREATE OR REPLACE FUNCTION dbcluster.reassign(old_role text, new_role text)
RETURNS bigint LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    n_jobs bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = new_role) THEN
        RAISE 'role "%" does not exist', new_role
            USING ERRCODE = 'undefined_object', HINT = 'Give the name as pg_roles has it.';
    END IF;
    PERFORM FROM models WHERE owner = old_role FOR NO KEY UPDATE;  -- before any job's row
    UPDATE dbcluster.jobs SET owner = new_role WHERE owner = old_role;
    GET DIAGNOSTICS n_jobs = ROW_COUNT;
    -- Its worker would write the run under the old name.
    IF EXISTS (SELECT FROM dbcluster.jobs WHERE owner = new_role AND status = 'running') THEN
        RAISE 'a job of "%" or "%" is running', old_role, new_role
            USING ERRCODE = 'DC001', HINT = 'Let it end, then call reassign() again.';
    END IF;
    UPDATE runs SET owner = new_role WHERE owner = old_role;
    UPDATE models SET owner = new_role WHERE owner = old_role;
    UPDATE shares SET owner = new_role WHERE owner = old_role;
    DELETE FROM shares WHERE role = old_role AND role <> new_role;
    RETURN n_jobs;
END
$$;
