"""A job's expected time, its limit of attempts, and the error of each."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE dbcluster.jobs
            ADD expected_seconds real,
            ADD seconds_left real,
            ADD max_attempts integer,
            ADD errors jsonb NOT NULL DEFAULT '[]';

        DROP FUNCTION IF EXISTS
            dbcluster_private.claim_job(uuid, interval), dbcluster_private.rescue_jobs();
    """)
