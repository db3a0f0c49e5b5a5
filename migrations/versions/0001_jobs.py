"""The job table, its input and the workers."""

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.execute("""
        CREATE SCHEMA IF NOT EXISTS dbcluster;

        CREATE TABLE dbcluster.jobs (
            id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            source      text,
            features    text[],
            key         text,
            algorithm   text,
            k           integer,
            truth       text,
            model       text,
            options     jsonb NOT NULL DEFAULT '{}',
            labels      text,
            base_run    bigint,
            task        text NOT NULL DEFAULT 'fit',
            owner       name NOT NULL DEFAULT current_user,
            status      text NOT NULL DEFAULT 'queued',
            phase       text,
            progress    real NOT NULL DEFAULT 0,
            attempts    integer NOT NULL DEFAULT 0,
            error       text,
            created_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
            started_at  timestamptz,
            finished_at timestamptz,
            worker_id   uuid,
            token       integer NOT NULL DEFAULT 0,
            lease_until timestamptz,
            submitted_in xid8 NOT NULL DEFAULT pg_current_xact_id(),
            CONSTRAINT known_task CHECK (task IN ('fit', 'evaluate', 'cut', 'score')),
            CONSTRAINT known_status
                CHECK (status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')),
            CONSTRAINT leased_while_running
                CHECK ((status = 'running') = (lease_until IS NOT NULL)),
            CONSTRAINT finished_once_ended
                CHECK ((status IN ('queued', 'running')) = (finished_at IS NULL)),
            CONSTRAINT failure_has_a_cause CHECK (status <> 'failed' OR error IS NOT NULL)
        );
        CREATE INDEX jobs_queued ON dbcluster.jobs (owner, id) WHERE status = 'queued';
        CREATE INDEX jobs_running ON dbcluster.jobs (id) WHERE status = 'running';
        CREATE INDEX jobs_served ON dbcluster.jobs (owner, started_at);
        CREATE INDEX jobs_open_by_model ON dbcluster.jobs (model, id)
            WHERE status IN ('queued', 'running') AND model IS NOT NULL;

        -- Written after a job's chunks, which it seals with their counts.
        CREATE TABLE dbcluster_private.inputs (
            job_id        bigint PRIMARY KEY REFERENCES dbcluster.jobs ON DELETE CASCADE,
            source_schema name NOT NULL,
            source_name   name NOT NULL,
            layout        jsonb NOT NULL,
            n_rows        bigint,
            n_chunks      integer,
            settings      jsonb  -- the submitter's, for a direct read
        );

        -- Some thousands of source rows each; all but keys are rows by columns.
        CREATE TABLE dbcluster_private.chunks (
            job_id  bigint REFERENCES dbcluster.jobs ON DELETE CASCADE,
            chunk   integer,
            keys    bigint[],
            numbers lseg[],  -- four to an element
            texts   text[],
            vectors bytea[],
            PRIMARY KEY (job_id, chunk)
        );
        -- Compressing costs more than it saves on data that is read once.
        ALTER TABLE dbcluster_private.chunks
            ALTER keys SET STORAGE EXTERNAL,
            ALTER numbers SET STORAGE EXTERNAL,
            ALTER texts SET STORAGE EXTERNAL,
            ALTER vectors SET STORAGE EXTERNAL;

        CREATE TABLE dbcluster_private.workers (
            worker_id      uuid PRIMARY KEY,
            name           text NOT NULL,
            source_role    name NOT NULL,
            threads        integer NOT NULL,
            memory_limit   bigint NOT NULL,
            busy           boolean NOT NULL,
            started_at     timestamptz NOT NULL DEFAULT now(),
            last_heartbeat timestamptz NOT NULL,
            alive_until    timestamptz NOT NULL
        );

        -- These three are filled by `migrate` from the installed code.
        CREATE TABLE dbcluster_private.algorithms (
            name      text PRIMARY KEY,
            distances text[] NOT NULL
        );
        CREATE TABLE dbcluster_private.options (
            name   text PRIMARY KEY,
            schema jsonb NOT NULL
        );
        CREATE TABLE dbcluster_private.installation (
            release  text NOT NULL,
            checksum text NOT NULL
        );
    """)
