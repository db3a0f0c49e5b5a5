-- Who may read, call and write what. Row security narrows the reading.

GRANT USAGE ON SCHEMA dbcluster, dbcluster_private TO dbcluster_user, dbcluster_reader;

DO $$
DECLARE
    granted record;
BEGIN
    -- The owner's default privileges may have handed out more than this file does.
    FOR granted IN
        SELECT privilege_type, object, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
        FROM (
            SELECT oid::regclass::text, relnamespace, relowner, relacl, 'SELECT' FROM pg_class
            UNION ALL
            SELECT 'SCHEMA ' || oid::regnamespace, oid, nspowner, nspacl, 'USAGE' FROM pg_namespace
        ) AS _ (object, schema, owner, privileges, harmless), aclexplode(privileges)
        WHERE schema IN ('dbcluster'::regnamespace, 'dbcluster_private'::regnamespace)
          AND grantee <> owner AND privilege_type <> harmless
    LOOP
        EXECUTE format('REVOKE %s ON %s FROM %s CASCADE', granted.privilege_type, granted.object, granted.role);
    END LOOP;
END
$$;

GRANT SELECT ON ALL TABLES IN SCHEMA dbcluster, dbcluster_private TO dbcluster_user, dbcluster_reader;
GRANT INSERT (source, features, key, algorithm, k, truth, model, options, labels, base_run)
    ON dbcluster.jobs TO dbcluster_user;
GRANT INSERT ON dbcluster_private.inputs, dbcluster_private.chunks TO dbcluster_user;

-- A function that runs with its caller's rights can do nothing that its caller could not, and
-- each SECURITY DEFINER one checks who is calling.
REVOKE ALL ON ALL ROUTINES IN SCHEMA dbcluster, dbcluster_private FROM PUBLIC;
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA dbcluster_private TO dbcluster_user, dbcluster_reader;
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA dbcluster TO dbcluster_user;
GRANT EXECUTE ON FUNCTION dbcluster.predict TO dbcluster_reader;
REVOKE EXECUTE ON FUNCTION is_model_name_taken FROM dbcluster_reader;
REVOKE EXECUTE ON FUNCTION dbcluster.reassign FROM dbcluster_user;
REVOKE EXECUTE ON FUNCTION
    claim_job, end_attempt, rescue_jobs, publish_run, add_members, clear_members, delete_job, delete_labels,
    forget_row, forget_medoid
FROM dbcluster_user, dbcluster_reader;
