"""What forget() needs to tell when a name or a figure has no row left."""

from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE runs ADD n_forgotten bigint NOT NULL DEFAULT 0;
        ALTER TABLE clusters ADD n_forgotten bigint NOT NULL DEFAULT 0;
        ALTER TABLE excluded_rows ADD group_number integer NOT NULL DEFAULT 0;
        -- The rows of all clusters that have the category, where weights hide that from the means.
        ALTER TABLE profiles ADD n_overall bigint;

        DROP FUNCTION IF EXISTS forget_medoid;
    """)
