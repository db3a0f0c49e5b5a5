"""Owners and shares name a row of `roles`, which follows the role itself and not its name."""

from alembic import op

revision = "0006"
down_revision = "0005"

ROLE = "integer REFERENCES dbcluster_private.roles"


def upgrade() -> None:
    op.execute("""
        DROP FUNCTION IF EXISTS acts_as(name), caller_acts_as(name);

        -- Not truly immutable, but a generated column takes no other kind.
        CREATE FUNCTION dbcluster_private.role_oid_now(role_name name)
        RETURNS oid LANGUAGE sql IMMUTABLE
        RETURN to_regrole(quote_ident(role_name))::oid;

        -- A role is its OID, which a rename and pg_upgrade keep and a namesake does not get. OIDs
        -- mean nothing on another server, so this one is a generated column: a dump leaves it out,
        -- and a restore looks it up by name, as NULL where the role is missing. (A regrole column
        -- would fail that restore.) follow_roles() keeps `name` and `is_gone` fit for a dump.
        --
        -- A role may have several rows. A unique index would make two sessions' first jobs wait
        -- for each other.
        CREATE TABLE dbcluster_private.roles (
            id       integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            name     name NOT NULL,
            is_gone  boolean NOT NULL DEFAULT false,
            role_oid oid GENERATED ALWAYS AS (
                CASE WHEN NOT is_gone THEN dbcluster_private.role_oid_now(name) END) STORED
        );
        INSERT INTO roles (name)
        SELECT owner FROM dbcluster.jobs UNION SELECT owner FROM runs
        UNION SELECT owner FROM models UNION SELECT role FROM shares
        ORDER BY 1;
    """)
    _identify_models()
    _identify_jobs()
    _discard_statistics_on_keys()
    op.execute("ANALYZE roles, models, shares")


def _identify_models() -> None:
    op.execute(f"""
        ALTER TABLE models ADD owner_id {ROLE};
        UPDATE models SET owner_id = roles.id FROM roles WHERE name = owner;
        ALTER TABLE models DROP owner, ALTER owner_id SET NOT NULL;

        ALTER TABLE shares ADD role_id {ROLE}, ADD owner_id {ROLE};
        UPDATE shares SET role_id = roles.id, owner_id = models.owner_id
        FROM roles, models WHERE name = role AND models.model = shares.model;
        ALTER TABLE shares DROP role, DROP owner, ALTER owner_id SET NOT NULL,
            ADD PRIMARY KEY (model, role_id);
    """)


def _identify_jobs() -> None:
    """`owner_id` submitted a job. `holder_id` may see and manage it: see sql/01_ownership.sql."""
    op.execute(f"""
        ALTER TABLE runs ADD owner_id {ROLE}, ADD holder_id {ROLE};
        UPDATE runs SET owner_id = roles.id,
            holder_id = coalesce((SELECT owner_id FROM models WHERE model = runs.model), roles.id)
        FROM roles WHERE name = owner;
        UPDATE runs SET holder_id = tree.holder_id
        FROM runs AS tree WHERE runs.task = 'cut' AND tree.run_id = runs.base_run;
        ALTER TABLE runs DROP owner, ALTER owner_id SET NOT NULL, ALTER holder_id SET NOT NULL;

        ALTER TABLE dbcluster.jobs ADD owner_id {ROLE}, ADD holder_id {ROLE};
        UPDATE dbcluster.jobs SET owner_id = submitter.id, holder_id = coalesce(
            (SELECT holder_id FROM runs WHERE run_id = jobs.id),
            (SELECT holder_id FROM runs WHERE run_id = jobs.base_run),
            (SELECT owner_id FROM models JOIN roles AS team ON team.id = owner_id
             WHERE model = jobs.model AND pg_has_role(submitter.role_oid, team.role_oid, 'USAGE')),
            submitter.id)
        FROM roles AS submitter WHERE submitter.name = owner;
        ALTER TABLE dbcluster.jobs ALTER owner_id SET NOT NULL, ALTER holder_id SET NOT NULL;
        CREATE INDEX jobs_by_owner ON dbcluster.jobs (owner_id, owner);
    """)


def _discard_statistics_on_keys() -> None:
    """They hold samples of everyone's keys, which EXPLAIN's estimates would give away."""
    op.execute("ALTER TABLE chunks ALTER keys SET STATISTICS 0, ALTER texts SET STATISTICS 0")
    # Restating a column's type discards those that it has.
    tables = "excluded_rows", "nodes", "exemplars", "projections", "anchors"
    for table, column in (dict.fromkeys(tables, "row_key") | {"clusters": "medoid_key"}).items():
        op.execute(f"ALTER TABLE {table} ALTER {column} TYPE text, ALTER {column} SET STATISTICS 0")
