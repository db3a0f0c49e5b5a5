-- Who may read, call and write what. Row security narrows the reading.

-- Every privilege that others have on our objects, in the words of GRANT.
CREATE OR REPLACE FUNCTION dbcluster_private.privileges()
RETURNS TABLE (object text, privilege text, role text, is_grantable boolean)
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT object, privilege_type || coalesce(' (' || quote_ident(attname) || ')', ''),
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, is_grantable
    FROM (
        SELECT 'SCHEMA ' || oid::regnamespace, NULL::name, oid, nspowner, nspacl FROM pg_namespace
        UNION ALL
        SELECT CASE relkind WHEN 'S' THEN 'SEQUENCE ' ELSE 'TABLE ' END || oid::regclass, NULL, relnamespace, relowner, relacl
        FROM pg_class
        UNION ALL
        SELECT 'TABLE ' || oid::regclass, attname, relnamespace, relowner, attacl
        FROM pg_class JOIN pg_attribute ON attrelid = oid AND NOT attisdropped
        UNION ALL
        SELECT 'ROUTINE ' || oid::regprocedure, NULL, pronamespace, proowner, coalesce(proacl, acldefault('f', proowner))
        FROM pg_proc
    ) AS _ (object, attname, schema, owner, acl), aclexplode(acl)
    WHERE schema IN ('dbcluster'::regnamespace, 'dbcluster_private'::regnamespace)
      AND pg_has_role(owner, 'USAGE') AND grantee <> owner
$$;

-- Starts from nothing, as the owner's default privileges may have handed out more than this file.
-- A role that bypasses row security, as for backups or replication, keeps its right to read.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN
        SELECT object, role, string_agg(DISTINCT privilege, ', ') AS privileges FROM dbcluster_private.privileges()
        WHERE privilege NOT IN ('USAGE', 'SELECT')
           OR role NOT IN (SELECT oid::regrole::text FROM pg_roles WHERE rolbypassrls)
        GROUP BY object, role
    LOOP
        EXECUTE format('REVOKE %s ON %s FROM %s CASCADE', granted.privileges, granted.object, granted.role);
    END LOOP;
END
$$;

GRANT USAGE ON SCHEMA dbcluster, dbcluster_private TO dbcluster_user, dbcluster_reader;
GRANT SELECT ON ALL TABLES IN SCHEMA dbcluster, dbcluster_private TO dbcluster_user, dbcluster_reader;
GRANT INSERT (source, features, key, algorithm, k, truth, model, options, labels, base_run)
    ON dbcluster.jobs TO dbcluster_user;
GRANT INSERT ON dbcluster_private.inputs, dbcluster_private.chunks TO dbcluster_user;

-- A function that runs with its caller's rights can do nothing that its caller could not, and
-- each SECURITY DEFINER one checks who is calling. The views need the private ones, also for a
-- role that may read all data.
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA dbcluster_private TO dbcluster_user, dbcluster_reader, pg_read_all_data;
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA dbcluster TO dbcluster_user;
GRANT EXECUTE ON FUNCTION dbcluster.predict, dbcluster.why, dbcluster.compare, dbcluster.key_text TO dbcluster_reader;
REVOKE EXECUTE ON FUNCTION is_model_name_taken, enrol FROM dbcluster_reader, pg_read_all_data;
REVOKE EXECUTE ON FUNCTION dbcluster.reassign FROM dbcluster_user;
REVOKE EXECUTE ON FUNCTION
    claim_job, end_attempt, rescue_jobs, publish_run, make_current, list_keys_of_small_runs, delete_unused_keys,
    delete_job, forget_row, forget_in_cluster, forget_label, forget_key, forget_current, refresh_statistics,
    forget_names, forget_category, forget_empty_groups, forget_messages,
    recount, count_flows, count_row, choose_colours
FROM dbcluster_user, dbcluster_reader, pg_read_all_data;
