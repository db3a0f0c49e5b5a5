"""Runs the revisions on the connection that `dbcluster migrate` hands over."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table_schema="dbcluster_private",
    on_version_apply=context.config.attributes["after_revision"],
)
context.run_migrations()
