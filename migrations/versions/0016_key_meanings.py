"""What a run's keys depend on: the session that spelled them, or the order of the rows."""

from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE dbcluster_private.runs
            ADD key_spelling jsonb,  -- see sql/11_key_text.sql
            ADD numbering bigint  -- see dbcluster/pipeline/numbering.py
    """)
