"""Runs whose groups of rows are each clustered by themselves."""

from alembic import op

revision = "0013"
down_revision = "0012"

# The tables that hold rows for each group, with the rest of their primary key, if it must change.
BY_GROUP = {
    "features": "position",
    "steps": "position",
    "iterations": "iteration",
    "k_scores": "k, metric",
    "candidates": "algorithm",
    "clusters": None,
    "anchors": None,
    "nodes": None,
    "som_units": None,
}


def upgrade() -> None:
    op.execute("""
        -- For each group, what `runs` has for a run. One that was left out has a `reason`.
        CREATE TABLE dbcluster_private.groups (
            run_id          bigint NOT NULL REFERENCES dbcluster_private.runs ON DELETE CASCADE,
            group_number    integer,  -- from 1; in other tables, 0 stands for the whole run
            group_value     text,
            reason          text,
            algorithm       text,
            k               integer NOT NULL,
            n_rows          bigint NOT NULL,
            n_fitted        bigint NOT NULL,
            n_excluded      bigint NOT NULL,
            k_reason        text,
            structure       text,
            converged       boolean,
            labeller        jsonb,
            own_options     jsonb,  -- those in which it differs from its run
            refit_k         integer,  -- NULL if a refit should find its own
            clusters_before integer,  -- its own are numbered on from here
            nodes_before    integer,  -- likewise; NULL if it has no tree
            anchors_before  integer,
            n_anchors       integer,
            metrics         jsonb,
            warnings        text,
            PRIMARY KEY (run_id, group_number)
        );
        ALTER TABLE dbcluster_private.clusters ADD group_value text;
        ALTER TABLE dbcluster_private.projections ADD group_value text;
        DROP FUNCTION IF EXISTS dbcluster_private.dimensions_of(bigint);
    """)
    for table, key in BY_GROUP.items():
        op.execute(f"ALTER TABLE {table} ADD group_number integer NOT NULL DEFAULT 0")
        if key:
            op.execute(f"""
                ALTER TABLE {table}
                    DROP CONSTRAINT {table}_pkey, ADD PRIMARY KEY (run_id, group_number, {key})
            """)
