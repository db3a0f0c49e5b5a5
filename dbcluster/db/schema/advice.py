"""What an administrator should know after `migrate`, which changes no role but our own two."""

from sqlalchemy import Connection, Engine, text

_OUR_ROLES = "dbcluster_user, dbcluster_reader"


def advice(engine: Engine) -> list[str]:
    with engine.begin() as connection:
        found = _on_granting(connection), _on_backups(connection)
    return [each for each in found if each]


def _on_granting(connection: Connection) -> str | None:
    """Before PostgreSQL 16, CREATEROLE may grant any role. Since, only those that it made."""
    owner = connection.execute(
        text("""
            SELECT quote_ident(rolname) AS name,
                rolcreaterole AND NOT rolsuper
                    AND current_setting('server_version_num')::int < 160000 AS may_grant_any_role,
                pg_has_role(nspowner, 'dbcluster_user', 'MEMBER WITH ADMIN OPTION')
                    AND pg_has_role(nspowner, 'dbcluster_reader', 'MEMBER WITH ADMIN OPTION')
                    AS may_grant_ours
            FROM pg_namespace JOIN pg_roles ON pg_roles.oid = nspowner
            WHERE nspname = 'dbcluster_private'
        """)
    ).one()
    grant = f"GRANT {_OUR_ROLES} TO {owner.name} WITH ADMIN OPTION;"
    if owner.may_grant_any_role:
        return (
            f"Workers log in as {owner.name}, which has CREATEROLE. On PostgreSQL 15, that lets it "
            "take nearly any role's rights. dbcluster has no more use for it, so unless you do, "
            f"give it up:\n    {grant} ALTER ROLE {owner.name} NOCREATEROLE;"
        )
    if not owner.may_grant_ours:
        return (
            f"{owner.name} may not grant dbcluster_user or dbcluster_reader. Roles belong to the "
            "whole server, and another role made these two. Have that role or a superuser grant "
            f"them to your users, or else run:\n    {grant}"
        )
    return None


def _on_backups(connection: Connection) -> str | None:
    """pg_dump refuses a table with row security unless it is told otherwise."""
    roles = connection.scalars(
        text("""
            SELECT quote_ident(rolname) FROM pg_roles r, pg_namespace
            WHERE nspname = 'dbcluster_private' AND rolname <> 'pg_read_all_data'
              AND pg_has_role(r.oid, 'pg_read_all_data', 'USAGE')
              AND NOT (rolbypassrls OR pg_has_role(r.oid, nspowner, 'USAGE'))
            ORDER BY rolname
        """)
    ).all()
    if not roles:
        return None
    return (
        f"Through pg_read_all_data, these roles see everyone's results: {', '.join(roles)}. "
        "dbcluster's tables have row security, so pg_dump fails for such a role unless you add "
        "--enable-row-security, which dumps them whole. Or have a superuser run:\n    "
        + " ".join(f"ALTER ROLE {role} BYPASSRLS;" for role in roles)
    )
