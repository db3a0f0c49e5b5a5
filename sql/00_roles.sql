-- The two roles that users are granted.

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
