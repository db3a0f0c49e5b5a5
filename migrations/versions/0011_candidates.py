"""How each method did that an "auto" run tried."""

from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE dbcluster_private.candidates (
            run_id    bigint NOT NULL REFERENCES dbcluster_private.runs ON DELETE CASCADE,
            algorithm text,
            k         integer NOT NULL,
            score     float8,
            PRIMARY KEY (run_id, algorithm)
        );
    """)
