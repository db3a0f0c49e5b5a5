"""What a run says of its clusters, and of how their number was set."""

from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE dbcluster_private.runs
            ADD structure text CHECK (structure IN ('natural', 'reproducible', 'arbitrary')),
            ADD k_reason text
    """)
