"""Runs the revisions on the connection that `dbcluster migrate` hands over."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table_schema="dbcluster_private",
)
context.run_migrations()
