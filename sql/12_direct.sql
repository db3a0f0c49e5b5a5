-- When a worker may read the source itself.

-- The submitter's settings that a direct read takes over.
CREATE OR REPLACE FUNCTION dbcluster_private.session_settings()
RETURNS jsonb LANGUAGE sql STABLE
RETURN (
    SELECT jsonb_object_agg(name, current_setting(name))
    FROM unnest('{TimeZone, timezone_abbreviations, DateStyle, IntervalStyle, lc_monetary, lc_numeric,
        lc_time, bytea_output, array_nulls, xmlbinary, xmloption}'::text[]) AS name
);

-- Whether a function gives the same result in any session that has the submitter's settings. The
-- stable built-in functions of times, money and text depend on nothing else. One that a user wrote
-- in SQL or a procedural language never counts, even if it claims to be immutable.
CREATE OR REPLACE FUNCTION dbcluster_private.is_same_in_any_session(function_id oid)
RETURNS boolean LANGUAGE sql STABLE
RETURN (
    SELECT CASE
        WHEN pronamespace <> 'pg_catalog'::regnamespace
            THEN lanname IN ('c', 'internal') AND prokind <> 'a' AND provolatile = 'i'
        WHEN provolatile <> 's' THEN provolatile = 'i'
        ELSE proname !~ '^pg_' AND prorettype || proargtypes::oid[]
                && '{date, time, timetz, timestamp, timestamptz, interval, money}'::regtype[]::oid[]
            OR proname ~ '^(concat(_ws)?|format|textanycat|anytextcat|array_to_string|to_char|to_number)$'
            OR proname ~ '^((row_|array_)?to_jsonb?|jsonb?_(agg|object_agg|build_.*|to_record.*))$'
    END
    FROM pg_proc JOIN pg_language ON pg_language.oid = prolang
    WHERE pg_proc.oid = function_id
);

-- What in a view's own text can depend on the session; NULL if nothing. pg_depend omits built-in
-- functions, so the parse tree is searched.
CREATE OR REPLACE FUNCTION dbcluster_private.view_dependence(view_id oid)
RETURNS text LANGUAGE sql STABLE
RETURN (
    SELECT coalesce(
        (SELECT min(proname) || '()'
         FROM regexp_matches(tree, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') AS call
         JOIN pg_proc ON oid = call[1]::oid
         WHERE NOT dbcluster_private.is_same_in_any_session(oid)),
        -- The text of these types depends on search_path.
        (SELECT 'the type ' || min(typname)
         FROM regexp_matches(tree, ':\w*type (\d+)', 'g') AS used
         JOIN pg_type ON oid = used[1]::oid
         WHERE typnamespace = 'pg_catalog'::regnamespace AND typname ~ '^_?reg'),
        -- CURRENT_USER, CURRENT_SCHEMA and the like: the keywords whose type is `name` (OID 19).
        CASE WHEN tree ~ '\{SQLVALUEFUNCTION :op \d+ :type 19 ' THEN 'the current role or schema' END)
    FROM pg_rewrite, CAST(ev_action AS text) AS tree
    WHERE ev_class = view_id AND ev_type = '1'  -- its SELECT
);

-- Why another session might get other rows from the source; NULL if it can't.
CREATE OR REPLACE FUNCTION dbcluster_private.session_dependence(source regclass)
RETURNS text LANGUAGE sql STABLE SET search_path FROM CURRENT
RETURN (
    WITH RECURSIVE reached (id) AS (
        VALUES (source::oid)
        UNION
        SELECT below.id
        FROM reached, LATERAL (
            SELECT inhrelid FROM pg_inherits WHERE inhparent = reached.id
            UNION ALL
            SELECT refobjid
            FROM pg_rewrite
            JOIN pg_class ON pg_class.oid = ev_class AND relkind = 'v'
            JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
            WHERE ev_class = reached.id AND ev_type = '1' AND refclassid = 'pg_class'::regclass
        ) AS below (id)
    )
    SELECT min(dbcluster_private.qualified_name(c.oid) || coalesce(
        CASE
            WHEN relrowsecurity THEN ' has row security'
            WHEN relpersistence = 't' THEN ' is temporary'
            WHEN relkind = 'f' THEN ' is a foreign table'
            WHEN relkind = 'v' THEN ' uses ' || dbcluster_private.view_dependence(c.oid)
        END,
        -- Reading a column casts it to a built-in type, and its own type's owner may have supplied that cast.
        (SELECT ' has a column with a cast by ' || min(proname) || '()'
         FROM pg_attribute
         JOIN pg_cast ON castsource = dbcluster_private.base_type(atttypid)
         JOIN pg_type target ON target.oid = casttarget AND typnamespace = 'pg_catalog'::regnamespace
         JOIN pg_proc ON pg_proc.oid = castfunc AND pronamespace <> 'pg_catalog'::regnamespace
         WHERE attrelid = c.oid AND NOT dbcluster_private.is_same_in_any_session(castfunc))))
    FROM reached JOIN pg_class c ON c.oid = reached.id
);

-- `logins` are those that might do the reading. The submitter must have all the rights of one, or
-- the job could show rows that are closed to them. They must also be free to become it, as the
-- source's constraints and indexes may run their code under that login.
CREATE OR REPLACE FUNCTION dbcluster_private.check_direct(submitter name, source regclass, logins name[])
RETURNS void LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    dependence constant text := session_dependence(source);
    may_become constant text :=
        CASE WHEN current_setting('server_version_num')::int < 160000 THEN 'MEMBER' ELSE 'SET' END;
    own_logins constant name[] := ARRAY(
        SELECT login.rolname FROM pg_roles me, pg_roles login
        WHERE me.rolname = submitter AND login.rolname = ANY (logins) AND me.rolsuper >= login.rolsuper
          AND pg_has_role(me.oid, login.oid, 'USAGE') AND pg_has_role(me.oid, login.oid, may_become));
BEGIN
    IF dependence IS NOT NULL THEN
        RAISE 'a direct read could see other rows than you do: %', dependence
            USING ERRCODE = 'DC001', HINT = 'Leave out the option "read", to use a snapshot.';
    ELSIF submitter IS NULL THEN
        RAISE 'a direct read needs the rights of its submitter, whose role has been dropped'
            USING ERRCODE = 'insufficient_privilege', HINT = 'Submit the job again as another role.';
    ELSIF logins = '{}' THEN
        RETURN;  -- No worker is alive. The one that takes the job checks its own login.
    ELSIF own_logins = '{}' THEN
        RAISE 'a direct read runs as "%", whose rights "%" does not have', logins[1], submitter
            USING ERRCODE = 'insufficient_privilege',
            HINT = 'Leave out the option "read", or start the worker with a --source-url whose '
                'login is granted to you.';
    ELSIF NOT EXISTS (
        SELECT FROM unnest(own_logins) AS login, pg_class
        WHERE oid = source AND has_schema_privilege(login, relnamespace, 'USAGE')
          AND has_any_column_privilege(login, source, 'SELECT')
    ) THEN
        RAISE 'a direct read runs as "%", which may not read %', own_logins[1], qualified_name(source)
            USING ERRCODE = 'insufficient_privilege',
            HINT = 'Grant it SELECT on the source and USAGE on its schema, or leave out the option "read".';
    END IF;
END
$$;

-- For splitting a table into ranges of pages: the pages of its longest heap, and about how many
-- rows all of its heaps hold on one page number. NULL for a view.
CREATE OR REPLACE FUNCTION dbcluster_private.heap_extent(
    source regclass, OUT pages bigint, OUT rows_per_page float8, OUT expected_rows float8
) LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    WITH RECURSIVE family (id) AS (
        VALUES (source::oid)
        UNION
        SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = id
    )
    SELECT max(pg_relation_size(oid)) / current_setting('block_size')::int,
        sum(CASE WHEN reltuples > 0 THEN reltuples / greatest(relpages, 1) ELSE 100 END),
        sum(greatest(reltuples, 0))
    FROM family JOIN pg_class ON oid = id
    WHERE relkind IN ('r', 'm')
$$;
