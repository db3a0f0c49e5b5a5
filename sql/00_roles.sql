-- The two roles, and how our functions tell who is asking.

DO $$
DECLARE
    role_name text;
BEGIN
    FOREACH role_name IN ARRAY ARRAY['dbcluster_user', 'dbcluster_reader'] LOOP
        CONTINUE WHEN to_regrole(role_name) IS NOT NULL;
        BEGIN
            EXECUTE format('CREATE ROLE %I NOLOGIN', role_name);
        EXCEPTION WHEN duplicate_object OR unique_violation THEN
            NULL;  -- Roles span the server, and another database's migration got there first.
        END;
    END LOOP;
END
$$;

-- Whether the current role has the rights of the named one, which may have been dropped.
CREATE OR REPLACE FUNCTION dbcluster_private.acts_as(role_name name)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(pg_has_role(to_regrole(quote_ident(role_name))::oid, 'USAGE'), false);

-- The same inside a SECURITY DEFINER function, where the current role is ours.
CREATE OR REPLACE FUNCTION dbcluster_private.caller_acts_as(role_name name)
RETURNS boolean LANGUAGE sql STABLE
RETURN coalesce(
    pg_has_role(
        coalesce(nullif(current_setting('role'), 'none')::name, session_user),
        to_regrole(quote_ident(role_name))::oid,
        'USAGE'
    ),
    false
);
