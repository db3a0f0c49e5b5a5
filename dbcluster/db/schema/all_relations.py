"""What `migrate` does to all of our relations, whichever revisions it runs."""

# A wait for a lock makes every later reader wait too, so all locks are taken first, within half a
# second in all. That is under deadlock_timeout, so it is we who give way, never a reader. The
# order is a reader's: from the outer views in. LOCK TABLE on a view would take its tables too.
TAKE_LOCKS = """
    DO $$
    DECLARE
        deadline constant timestamptz := clock_timestamp() + interval '500ms';
        locked record;
    BEGIN
        FOR locked IN
            SELECT oid::regclass AS name, relowner::regrole AS owner FROM pg_class
            WHERE relnamespace::regnamespace::text IN ('dbcluster', 'dbcluster_private')
              AND relkind IN ('r', 'v') AND pg_has_role(relowner, 'USAGE')
            ORDER BY relkind DESC, CASE relkind WHEN 'v' THEN oid END DESC, oid
        LOOP
            PERFORM set_config('lock_timeout',
                greatest(1, 1000 * date_part('epoch', deadline - clock_timestamp()))::int::text,
                true);
            EXECUTE format('ALTER TABLE %s OWNER TO %s', locked.name, locked.owner);
        END LOOP;
        SET LOCAL lock_timeout = '500ms';
    END
    $$
"""

# Lets a revision drop or change any table. Users' views depend on ours, so ours can't be dropped:
# each becomes an empty query with the same columns. The files in sql/ bring everything back, so
# {views} lists just the views that they make.
DETACH_VIEWS_AND_POLICIES = """
    DO $$
    DECLARE
        statement text;
    BEGIN
        FOR statement IN
            WITH ours AS (
                SELECT oid, relkind, relnamespace::regnamespace AS schema, relname FROM pg_class
                WHERE relnamespace::regnamespace::text IN ('dbcluster', 'dbcluster_private')
                  AND relowner = to_regrole(quote_ident(current_user))
            )
            SELECT format('DROP POLICY %I ON %s', polname, polrelid::regclass)
            FROM ours JOIN pg_policy ON polrelid = ours.oid
            WHERE polname IN ('visible', 'submit', 'backup')
            UNION ALL
            SELECT format('CREATE OR REPLACE VIEW %I.%I WITH (security_invoker) AS '
                'SELECT %s LIMIT 0', schema, relname,
                string_agg(format('NULL::%s%s AS %I', format_type(atttypid, atttypmod),
                    ' COLLATE ' || nullif(attcollation, 0)::regcollation, attname),
                    ', ' ORDER BY attnum))
            FROM ours JOIN pg_attribute ON attrelid = ours.oid
            WHERE relkind = 'v' AND relname = ANY ({views})
            GROUP BY schema, relname
        LOOP
            EXECUTE statement;
        END LOOP;
    END
    $$
"""

# A table in a publication, such as one FOR ALL TABLES, refuses UPDATE and DELETE unless it has a
# replica identity. Where there is no primary key, the whole row serves.
SET_REPLICA_IDENTITIES = """
    DO $$
    DECLARE
        statement text;
    BEGIN
        FOR statement IN
            SELECT format('ALTER TABLE %s REPLICA IDENTITY %s', oid::regclass,
                CASE WHEN has_key THEN 'DEFAULT' ELSE 'FULL' END)
            FROM pg_class, LATERAL (
                SELECT EXISTS (
                    SELECT FROM pg_index WHERE indrelid = oid AND indisprimary AND indimmediate)
            ) AS _ (has_key)
            WHERE relnamespace::regnamespace::text IN ('dbcluster', 'dbcluster_private')
              AND relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE')
              AND relreplident = CASE WHEN has_key THEN 'f' ELSE 'd' END
        LOOP
            EXECUTE statement;
        END LOOP;
    END
    $$
"""
