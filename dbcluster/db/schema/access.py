"""Whether a login can use dbcluster in its database at all."""

from sqlalchemy import Connection, text

from dbcluster.errors import InputError


def require_access(connection: Connection) -> None:
    found = connection.execute(
        text("""
            SELECT has_schema_privilege(n.oid, 'USAGE') AS may_use
            FROM pg_namespace n JOIN pg_class ON relnamespace = n.oid
            WHERE nspname = 'dbcluster' AND relname = 'jobs'
        """)
    ).first()
    if found is None:
        raise InputError('dbcluster is not installed in this database. Run "dbcluster migrate".')
    if not found.may_use:
        raise InputError(
            "this login may not use dbcluster. Ask the database's owner to grant it the role "
            'dbcluster_user or dbcluster_reader or, after a restore, to run "dbcluster migrate".'
        )
