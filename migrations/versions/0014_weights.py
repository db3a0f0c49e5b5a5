"""Each cluster's summed row weights. NULL where the run had none, as it is then the size."""

from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.execute("ALTER TABLE dbcluster_private.clusters ADD weight float8")
