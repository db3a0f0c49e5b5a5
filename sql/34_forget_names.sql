-- The name of a category, a class or a group may itself name a person. forget() takes it out of a
-- run once it may have no row left.

-- No row's category is stored, so the forgotten rows are taken to have had any name that was rare
-- enough. One that over four rows had is nobody's own, and the model needs it.
CREATE OR REPLACE FUNCTION dbcluster_private.most_rows_to_forget(run dbcluster_private.runs)
RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN least(run.n_forgotten, 4);

-- The names that may have had only forgotten rows, of which the last was in `its_cluster`.
CREATE OR REPLACE FUNCTION dbcluster_private.rare_names(run dbcluster_private.runs, its_cluster integer)
RETURNS TABLE (feature text, category text) LANGUAGE sql STABLE SET search_path FROM CURRENT SET jit = off AS $$
    WITH known AS (
        SELECT name AS feature, category, round(shares[place + 1] * run.n_rows) AS n_rows
        FROM features f LEFT JOIN distributions d ON d.run_id = f.run_id AND feature = name,
            unnest(categories) WITH ORDINALITY AS _ (category, place)
        WHERE f.run_id = run.run_id AND group_number = 0
    ), profiled AS (
        SELECT feature, category, bool_or(cluster = its_cluster AND mean = 0 AND n_overall IS NULL) AS is_elsewhere,
            -- Of the group's rows, or the run's. A column of many categories is profiled only in part.
            coalesce(min(n_overall), round(min(overall_mean) * min(n_group_values))) AS n_rows
        FROM (
            SELECT p.*, group_number, sum(coalesce(n_values, size)) FILTER (WHERE is_first) OVER (PARTITION BY group_number, feature) AS n_group_values
            FROM (
                SELECT *, row_number() OVER (PARTITION BY cluster, feature) = 1 AS is_first
                FROM profiles WHERE run_id = run.run_id AND category IS NOT NULL
            ) AS p JOIN clusters USING (run_id, cluster)
        ) AS by_cluster
        GROUP BY group_number, feature, category
    )
    SELECT feature, category
    FROM known FULL JOIN (
        SELECT feature, category, bool_or(is_elsewhere) AS is_elsewhere, sum(n_rows) AS n_rows FROM profiled GROUP BY 1, 2
    ) AS p USING (feature, category)
    WHERE category !~ '^\(forgotten \d+\)$' AND (is_elsewhere AND p.n_rows > 0) IS NOT TRUE
      -- A cut's or a scoring's features are its version's, and change with those.
      AND CASE WHEN known.feature IS NULL THEN p.n_rows WHEN run.task = 'fit' THEN known.n_rows END <= most_rows_to_forget(run)
$$;

-- Messages quote a name's first 60 characters.
CREATE OR REPLACE FUNCTION dbcluster_private.forget_messages(run_ids bigint[], name text)
RETURNS void LANGUAGE sql SET search_path FROM CURRENT AS $$
    UPDATE warnings SET message = 'forget() removed this message, as it may have named the row.'
    WHERE run_id = ANY (run_ids) AND strpos(message, '''' || left(name, 60) || '''') > 0;

    UPDATE dbcluster.jobs SET error = 'forget() removed this message, as it may have named the row', errors = '[]'
    WHERE strpos(error, '''' || left(name, 60) || '''') > 0 AND id IN (
        SELECT j.id FROM runs r JOIN models m USING (model), jobs_of_model(m) j WHERE r.run_id = ANY (run_ids));
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.forget_category(run bigint, column_name text, category_name text)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    stand_in constant text := (
        SELECT format('(forgotten %s)', array_position(categories, category_name)) FROM features
        WHERE run_id = run AND group_number = 0 AND name = column_name AND category_name = ANY (categories));
    affected constant bigint[] := run || ARRAY(SELECT run_id FROM runs WHERE base_run = run AND stand_in IS NOT NULL);
    -- As dbcluster/core/explain writes it in a description, and in a rule.
    shown constant text := CASE WHEN length(category_name) > 60 THEN left(category_name, 57) || '...' ELSE category_name END;
    literal constant text := ltrim(quote_literal(category_name), 'E');
BEGIN
    -- The feature keeps its dimension, which no row matches from now on.
    UPDATE features
    SET categories = array_replace(categories, category_name, stand_in),
        dimensions = array_replace(dimensions, name || '=' || category_name, name || '=' || stand_in),
        spellings = spellings - ARRAY(SELECT key FROM jsonb_each_text(spellings) WHERE value = category_name)
    WHERE run_id = ANY (affected) AND name = column_name;
    DELETE FROM profiles WHERE run_id = ANY (affected) AND feature = column_name AND category = category_name;
    UPDATE profiles SET typical = '(forgotten)' WHERE run_id = ANY (affected) AND feature = column_name AND typical = category_name;
    DELETE FROM rules WHERE run_id = ANY (affected) AND strpos(condition, literal) > 0;
    UPDATE clusters
    SET description = regexp_replace(description,
        '(' || literal_pattern(column_name) || ' = |including )' || literal_pattern(shown) || '(?=$|[,;:]| \()', '\1(forgotten)', 'g')
    WHERE run_id = ANY (affected) AND strpos(description, shown) > 0;
    PERFORM forget_messages(affected, category_name);
END
$$;

-- Which group a row of noise was in is not stored, so it may have been any that has noise.
CREATE OR REPLACE FUNCTION dbcluster_private.forget_empty_groups(run dbcluster_private.runs)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT SET jit = off SET enable_nestloop = off AS $$
DECLARE
    emptied record;
BEGIN
    FOR emptied IN
        SELECT group_number, group_value, format('(forgotten %s)', group_number) AS stand_in
        FROM groups g LEFT JOIN (
            SELECT group_number, sum(size) AS size, sum(n_forgotten) AS n_forgotten, sum(sum(n_forgotten)) OVER () AS in_clusters
            FROM clusters WHERE run_id = run.run_id GROUP BY group_number
        ) AS c USING (group_number)
        WHERE run_id = run.run_id AND group_value <> format('(forgotten %s)', group_number)
          AND coalesce(size = n_forgotten, true) AND n_rows - coalesce(size, 0) <= run.n_forgotten - coalesce(in_clusters, 0)
          AND group_number NOT IN (SELECT group_number FROM excluded_rows WHERE run_id = run.run_id)
    LOOP
        UPDATE groups SET group_value = emptied.stand_in WHERE run_id = run.run_id AND group_number = emptied.group_number;
        -- A scoring also lists the segments that got no row.
        UPDATE clusters SET group_value = emptied.stand_in
        WHERE group_value = emptied.group_value AND (run_id = run.run_id OR size = 0)
          AND run_id = ANY (run.run_id || ARRAY(SELECT run_id FROM runs WHERE base_run = run.run_id));
        PERFORM forget_messages(ARRAY[run.run_id], emptied.group_value);
    END LOOP;
END
$$;

-- `its_cluster` is NULL for a row that was left out.
CREATE OR REPLACE FUNCTION dbcluster_private.forget_names(run dbcluster_private.runs, its_cluster integer)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM forget_category(run.run_id, feature, category) FROM rare_names(run, its_cluster);
    DELETE FROM contingency WHERE run_id = run.run_id AND class IN (
        SELECT class FROM contingency WHERE run_id = run.run_id
        GROUP BY class HAVING sum(count) <= most_rows_to_forget(run) AND bool_or(cluster = its_cluster));
    -- A category that the model does not know is named with its rows.
    UPDATE warnings SET message = 'forget() removed this message, as it may have named the row.'
    WHERE run_id = run.run_id AND code = 'unseen_category'
      AND message ~ format('\([0-%s] of the rows\)', greatest(most_rows_to_forget(run), 1));
    PERFORM forget_empty_groups(run) WHERE run.options ->> 'group_by' IS NOT NULL;
END
$$;
