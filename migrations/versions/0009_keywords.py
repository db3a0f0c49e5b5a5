"""Keywords, and the rows and share of the total behind each profile."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE dbcluster_private.profiles ADD n_values bigint, ADD share_of_total float8;
        ALTER TABLE dbcluster_private.run_columns ADD amount_rank integer;

        -- `n_rows` is how many of the cluster's rows use the term at the least. forget() lowers it.
        CREATE TABLE dbcluster_private.keywords (
            run_id  bigint NOT NULL REFERENCES dbcluster_private.runs ON DELETE CASCADE,
            cluster integer NOT NULL,
            rank    integer NOT NULL,
            feature text NOT NULL,
            term    text NOT NULL,
            weight  float8 NOT NULL,
            share   float8 NOT NULL,
            n_rows  integer NOT NULL,
            PRIMARY KEY (run_id, cluster, rank)
        );
    """)
