"""What promote() needs of an exploratory run whose anchors are rows."""

from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.execute("""
        -- Each part holds some rows of `anchors` as a NumPy .npy file, with a field for a column.
        CREATE TABLE dbcluster_private.packed_anchors (
            run_id  bigint NOT NULL REFERENCES dbcluster_private.runs ON DELETE CASCADE,
            part    integer,
            anchors bytea NOT NULL,
            PRIMARY KEY (run_id, part)
        );
        ALTER TABLE dbcluster_private.packed_anchors
            ALTER anchors SET STORAGE EXTERNAL, ALTER anchors SET STATISTICS 0;
    """)
