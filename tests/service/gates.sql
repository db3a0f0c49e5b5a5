-- Holds or fails an attempt at a point of its writing, for as long as it has a row in `gates`.

CREATE TABLE public.gates (attempt text, point text, action text);

CREATE FUNCTION public.gate() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    wanted text;
BEGIN
    LOOP
        SELECT action INTO wanted FROM public.gates
        WHERE current_setting('application_name') LIKE attempt AND point = TG_ARGV[0];
        EXIT WHEN NOT FOUND;
        IF wanted = 'fill' THEN
            RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device';
        END IF;
        PERFORM pg_sleep(0.01);
    END LOOP;
    RETURN NULL;
END
$$;

-- Keys are committed. Labels are written, and not committed.
CREATE TRIGGER gate AFTER INSERT ON dbcluster_private.label_blocks
EXECUTE FUNCTION public.gate('labels');

-- The rest of the run is written too.
CREATE TRIGGER gate AFTER INSERT ON dbcluster_private.phases
EXECUTE FUNCTION public.gate('results');

-- The job's row is locked too, and says that it succeeded.
CREATE TRIGGER gate AFTER UPDATE ON dbcluster.jobs
FOR EACH ROW WHEN (NEW.status = 'succeeded') EXECUTE FUNCTION public.gate('commit');

-- Each run that was ever committed.
CREATE TABLE public.publications (run_id bigint);

CREATE FUNCTION public.note_publication() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO public.publications VALUES (NEW.run_id);
    RETURN NULL;
END
$$;

CREATE TRIGGER note AFTER INSERT ON dbcluster_private.runs
FOR EACH ROW EXECUTE FUNCTION public.note_publication();
