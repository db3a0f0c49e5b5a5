-- Checks that a job's columns can play the roles that they were given.

CREATE OR REPLACE FUNCTION dbcluster_private.check_columns(job dbcluster.jobs, source regclass)
RETURNS void LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    distance constant text := job.options ->> 'distance';
    problem record;
BEGIN
    WITH used AS (
        SELECT * FROM input_columns(job, source)
    ), features AS (
        SELECT * FROM used WHERE role IN ('feature', 'candidate')
    ), problems (cause, remedy) AS (
        SELECT 'the precomputed distance needs three features: two key columns and a distance',
            'Name them in that order, such as features => ''{a, b, distance}''.'
        WHERE distance = 'precomputed' AND (SELECT array_agg(kind) FROM features) IS DISTINCT FROM '{number}'
        UNION ALL
        SELECT 'the haversine distance needs two numeric features: latitude, then longitude',
            'Name them in that order, such as features => ''{lat, lon}''.'
        WHERE distance = 'haversine' AND (SELECT array_agg(kind) FROM features) IS DISTINCT FROM '{number,number}'
        UNION ALL
        SELECT format('the haversine distance takes latitude first, but the features are "%s", "%s"',
                job.features[1], job.features[2]),
            format('Give features => %L.', ARRAY[job.features[2], job.features[1]])
        WHERE distance = 'haversine'
          AND globe_axis(job.features[1]) = 2 AND globe_axis(job.features[2]) = 1
        UNION ALL
        SELECT format('there are no features to cluster on in %s', qualified_name(source)),
            concat('Name some, as features => ''{a, b}''.', (
                SELECT left(string_agg(format(' "%s" was left out, as %s.', name, reason), ''), 1000)
                FROM jsonb_to_recordset(job.columns) AS _ (name text, role text, reason text)
                WHERE role = 'ignored' AND job.features IS NULL))
        WHERE NOT EXISTS (SELECT FROM features) AND NOT (job.task = 'evaluate' AND job.truth IS NOT NULL)
        UNION ALL
        SELECT format('option "row_weight" names "%s", which has type %s', name, type_id::regtype),
            'Name a column of numbers, or use a view that casts it.'
        FROM used WHERE role = 'weight' AND coalesce(kind, '') NOT IN ('number', 'money')
        UNION ALL
        SELECT format('column "%s" has type %s, which cannot be %s', name, type_id::regtype,
                CASE role WHEN 'describe' THEN 'described' ELSE 'clustered' END),
            'Leave it out, or use a view that turns it into numbers or text.'
        FROM used WHERE kind IS NULL OR (role = 'describe' AND channel = 'vectors')
        UNION ALL
        SELECT format('column "%s" is named twice among the features and "describe"', name), 'Name it once.'
        FROM used WHERE role IN ('feature', 'pair', 'describe') GROUP BY name HAVING count(*) > 1
        UNION ALL
        SELECT format('option "group_by" names "%s", which is also %s', grouping.name,
                CASE used.role WHEN 'key' THEN 'the key' WHEN 'describe' THEN 'described' WHEN 'feature' THEN 'a feature'
                    ELSE 'the ' || used.role END),
            CASE used.role WHEN 'key' THEN 'Group by a column whose values several rows share.'
                ELSE 'It has one value in each group, so name it only in "group_by".' END
        FROM used JOIN used AS grouping ON grouping.name = used.name AND grouping.role = 'group' AND used.role <> 'group'
        UNION ALL
        SELECT format('option "group_by" names "%s", which is no column of its own', name), 'Make it one in a view.'
        FROM used WHERE role = 'group' AND name <> stored_column(source, name)
        UNION ALL
        SELECT format('option "log" names "%s", which is not a numeric feature', name),
            'Add it to the features, or remove it from the option.'
        FROM unnest(names_in(job.options -> 'log')) AS name
        WHERE name NOT IN (SELECT name FROM features WHERE kind <> 'category')
        UNION ALL
        SELECT format('option "weights" names "%s", which is not a feature', name),
            'Add it to the features, or remove it from the option.'
        FROM jsonb_object_keys(job.options -> 'weights') AS _ (name)
        WHERE name NOT IN (SELECT name FROM features)
        UNION ALL
        SELECT format('option "reduce" asks for %s components of only %s features', job.options -> 'reduce', count(*)),
            'Give fewer, or a share of the variance such as 0.9.'
        FROM features
        HAVING bool_and(channel = 'numbers') AND count(*) < (job.options ->> 'reduce')::numeric
        UNION ALL
        SELECT 'option "weights" gives every feature a weight of 0', 'Give at least one a weight above 0.'
        FROM features HAVING bool_and(job.options -> 'weights' -> name IS NOT DISTINCT FROM '0')
        UNION ALL
        SELECT format('column "%s" does not exist in %s', name, qualified_name(source)),
            'Score a view that spells it as the model does.'
        FROM dbcluster_private.features WHERE run_id = job.base_run AND group_number = 0 AND name <> ALL (job.features)
        UNION ALL
        SELECT format('column "%s" has type %s, but the model was fitted on a %s', name, type_id::regtype, fitted.kind),
            'Score a view that casts it.'
        FROM features AS given JOIN dbcluster_private.features AS fitted USING (name)
        WHERE fitted.run_id = job.base_run AND fitted.group_number = 0 AND kind_family(given.kind) <> kind_family(fitted.kind)
    )
    SELECT * INTO problem FROM problems LIMIT 1;
    IF FOUND THEN
        RAISE '%', problem.cause USING ERRCODE = 'DC001', HINT = problem.remedy;
    END IF;
END
$$;

-- Kinds of one family are read in the same units. The worker calls this too.
CREATE OR REPLACE FUNCTION dbcluster_private.kind_family(kind text)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN kind IN ('money', 'boolean') THEN 'number'
    WHEN kind IN ('array', 'halfvec') THEN 'vector'
    WHEN kind = 'timestamptz' THEN 'timestamp'
    ELSE kind
END;
