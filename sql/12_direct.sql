-- When a worker may read the source itself.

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
            WHERE ev_class = reached.id AND refclassid = 'pg_class'::regclass
        ) AS below (id)
    )
    SELECT min(dbcluster_private.qualified_name(c.oid) || CASE
        WHEN relrowsecurity THEN ' has row security'
        WHEN relpersistence = 't' THEN ' is temporary'
        WHEN relkind = 'f' THEN ' is a foreign table'
        -- pg_depend omits built-in functions, so the view's parse tree is searched. A user's
        -- function counts even if it claims to be immutable.
        WHEN relkind = 'v' AND EXISTS (
            SELECT FROM pg_rewrite
            WHERE ev_class = c.oid
              AND (ev_action::text ~ '\{(SQLVALUEFUNCTION|COERCEVIAIO) ' OR EXISTS (
                  SELECT
                  FROM regexp_matches(ev_action::text, ':(?:funcid|opfuncid|aggfnoid) (\d+)', 'g') AS call
                  JOIN pg_proc ON pg_proc.oid = call[1]::oid
                  JOIN pg_language ON pg_language.oid = prolang
                  WHERE provolatile <> 'i'
                     OR (pronamespace <> 'pg_catalog'::regnamespace AND lanname <> 'c')))
        ) THEN ' uses a function or cast that can depend on the session'
    END)
    FROM reached JOIN pg_class c ON c.oid = reached.id
);

-- `logins` are those that might do the reading. The submitter must have all the rights of one,
-- or the job could show rows that are closed to them.
CREATE OR REPLACE FUNCTION dbcluster_private.check_direct(submitter name, source regclass, logins name[])
RETURNS void LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    dependence constant text := session_dependence(source);
BEGIN
    IF dependence IS NOT NULL THEN
        RAISE 'a direct read could see other rows than you do: %', dependence
            USING ERRCODE = 'DC001', HINT = 'Leave out the option "read", to use a snapshot.';
    ELSIF cardinality(logins) > 0 AND NOT EXISTS (
        SELECT FROM pg_roles me, pg_roles login
        WHERE me.rolname = submitter AND login.rolname = ANY (logins)
          AND pg_has_role(me.oid, login.oid, 'USAGE') AND me.rolsuper >= login.rolsuper
    ) THEN
        RAISE 'a direct read runs as "%", whose rights "%" does not have', logins[1], submitter
            USING ERRCODE = 'insufficient_privilege',
            HINT = 'Leave out the option "read", or start the worker with a --source-url whose '
                'login is granted to you.';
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
