-- A job's key: the one that it names, or the best that the source has.

-- The columns that a key names: one, or several as '(store, sku)'.
CREATE OR REPLACE FUNCTION dbcluster_private.key_parts(source regclass, key text)
RETURNS text[] LANGUAGE sql STABLE STRICT
RETURN CASE
    WHEN dbcluster_private.match_column(source, key) IS NULL AND key ~ '^\(.+\)$' THEN ARRAY(
        SELECT coalesce(dbcluster_private.match_column(source, btrim(part[1])), btrim(part[1]))
        FROM regexp_matches(left(substr(key, 2), -1), '(\s*"(?:[^"]|"")*"\s*|[^,]+)', 'g') AS part)
    ELSE ARRAY[key]
END;

-- The key that names these columns: one as it is, and several as '(store, sku)'.
CREATE OR REPLACE FUNCTION dbcluster_private.key_name(parts text[])
RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE cardinality(parts)
    WHEN 1 THEN parts[1]
    ELSE (SELECT '(' || string_agg(quote_ident(part), ', ') || ')' FROM unnest(parts) AS part)
END;

-- The unique indexes. One is a proof if no row can have a NULL or escape it.
CREATE OR REPLACE FUNCTION dbcluster_private.declared_keys(source regclass)
RETURNS TABLE (parts text[], is_primary boolean, is_proof boolean) LANGUAGE sql STABLE AS $$
    SELECT pg_catalog.array_agg(attname::text COLLATE "default" ORDER BY position), indisprimary,
        pg_catalog.bool_and(attnotnull AND indisvalid AND indimmediate AND (relkind = 'p' OR NOT relhassubclass))
    FROM pg_catalog.pg_index
    JOIN pg_catalog.pg_class ON pg_class.oid = indrelid,
        pg_catalog.unnest(indkey[:indnkeyatts - 1]) WITH ORDINALITY AS _ (number, position),
        pg_catalog.pg_attribute
    WHERE indrelid = source AND indisunique AND indpred IS NULL AND indexprs IS NULL
      AND attrelid = source AND attnum = number
    GROUP BY indexrelid, indisprimary
$$;

-- What could be the key, the best first. `test` is the aggregate that would prove it, and NULL
-- where an index does. A name goes before a row counter, as it survives a reload of the table.
CREATE OR REPLACE FUNCTION dbcluster_private.possible_keys(job dbcluster.jobs, source regclass)
RETURNS TABLE (key text, reason text, test text) LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH readable AS (
        SELECT *, key_kind = 'int'
            AND name ~* '^(index|level_0|unnamed: 0|#|row[ _]?(names?|id|no|nr|num|number)?|s[lr]?[ ._]*no\.?)$' AS is_counter
        FROM source_columns(source) WHERE key_kind IS NOT NULL AND has_column_privilege(source, number, 'SELECT')
    ), guesses (preference, position, parts, reason, is_proven, further_test) AS (
        SELECT CASE WHEN is_primary THEN 1 ELSE 3 END, cardinality(parts), parts,
            CASE WHEN is_primary THEN 'it is the primary key' ELSE 'it has a unique index' END, is_proof, NULL
        FROM declared_keys(source)
        WHERE parts <@ ARRAY(SELECT name FROM readable)
        UNION ALL
        SELECT preference, number, ARRAY[name], reason, false, further_test
        FROM readable, LATERAL (
            SELECT * FROM (VALUES
                (2, name = match_column(source, 'id'), 'it is named id, and is unique', NULL),
                (4, NOT is_counter AND (key_kind = 'uuid' OR name ~* '(^|[\W_])id$'
                    OR key_kind <> 'decimal' AND kind IN ('number', 'category') AND (
                        name ~* '^id[\W_]|(^|[\W_])(key|pk|sk|code|no|nr|num|number|ref)$'
                        OR name ~* 'id$' AND name !~* '(aid|acid|bid|grid|lipid|solid|fluid|liquid)$')),
                    'it is named like an id, and is unique', NULL),
                (5, kind = 'category', 'it has another name in every row',
                    format('pg_catalog.max(pg_catalog.length(%I::text)) <= 100', name)),
                (6, is_counter, 'it numbers the rows', NULL),
                (7, kind IN ('date', 'timestamp', 'timestamptz'), 'it has another time in every row', NULL),
                (8, key_kind = 'int', 'it numbers the rows', format(
                    'pg_catalog.count(*) >= 30 AND pg_catalog.max(%1$I)::numeric - pg_catalog.min(%1$I) < pg_catalog.count(*)',
                    name))
            ) AS signs (preference, is_seen, reason, further_test)
            WHERE is_seen ORDER BY preference LIMIT 1
        ) AS sign
        WHERE preference = 2 OR array_position(job.features || ARRAY[job.truth, job.labels, job.options ->> 'row_weight'], name) IS NULL
    )
    SELECT key_name(parts), reason,
        CASE WHEN NOT is_proven THEN concat(
            format('pg_catalog.count(DISTINCT %s) = pg_catalog.count(*)', (key_input(source, key_name(parts))).expression),
            ' AND ' || further_test)
        END
    FROM (SELECT * FROM guesses ORDER BY preference, position, parts LIMIT 50) AS best;
END
$$;

-- NULLs if the source has none. Past the rows that are looked at here, the worker checks the key.
CREATE OR REPLACE FUNCTION dbcluster_private.find_key(
    job dbcluster.jobs, source regclass, user_path text, OUT key text, OUT reason text
) LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    most_rows constant integer := CASE job.options ->> 'read' WHEN 'direct' THEN 100000 ELSE 10000000 END;
    guess record;
    rejected text[];
BEGIN
    FOR guess IN SELECT * FROM possible_keys(job, source) LOOP
        -- A glance rules out most guesses, and shows whether there are more rows to look at.
        IF guess.test IS NULL OR (
            SELECT CASE WHEN passed[1] AND passed[2] THEN (probe(source, ARRAY[guess.test], most_rows, user_path))[1]
                        ELSE passed[1] END
            FROM probe(source, ARRAY[guess.test, 'pg_catalog.count(*) = 1000'], 1000, user_path) AS passed)
        THEN
            key := guess.key;
            reason := guess.reason;
            RETURN;
        END IF;
        rejected := rejected || guess.key;
    END LOOP;
    IF job.model IS NOT NULL THEN
        RAISE 'a model needs a key to know each row again, and % has no column that serves as one', qualified_name(source)
            USING ERRCODE = 'DC001', HINT = concat(
                'The candidates were: ' || array_to_string(rejected[:10], ', ') || '. ',
                'Name a unique column, or several that are unique together, as key => ''(a, b)''. Or add one: ',
                format('CREATE TABLE keyed AS SELECT row_number() OVER () AS row_id, * FROM %s', qualified_name(source)));
    END IF;
END
$$;
