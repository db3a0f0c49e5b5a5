"""What this code would install, and whether a database has just that."""

import functools
import hashlib
import importlib.metadata
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from packaging.version import Version
from sqlalchemy import Connection, text

from dbcluster.algorithms import ALGORITHMS
from dbcluster.db.schema.access import require_access
from dbcluster.errors import InputError
from dbcluster.options import Options

RELEASE = importlib.metadata.version("dbcluster")

_PACKAGE = Path(__file__).parents[2]
# A wheel carries both folders inside the package; a checkout has them beside it.
_SCHEMA = _PACKAGE / "_schema" if (_PACKAGE / "_schema").is_dir() else _PACKAGE.parent
MIGRATIONS = _SCHEMA / "migrations"
SQL_FILES = sorted(_SCHEMA.glob("sql/*.sql"))
# A revision's file is named after it.
_REVISIONS = sorted(path.name.split("_")[0] for path in MIGRATIONS.glob("versions/*.py"))


@dataclass(frozen=True)
class Installation:
    revision: str
    release: str
    checksum: str

    @property
    def is_current(self) -> bool:
        return self.checksum == checksum()

    def refuse_if_newer(self) -> None:
        if self.revision not in _REVISIONS or Version(self.release) > Version(RELEASE):
            raise InputError(
                f"the database (dbcluster {self.release}, schema {self.revision}) is newer than "
                f"this code ({RELEASE}). Upgrade the dbcluster package."
            )


def installed(connection: Connection) -> Installation | None:
    if not connection.scalar(text("SELECT to_regclass('dbcluster_private.installation')")):
        return None
    row = connection.execute(
        text("""
            SELECT version_num, release, checksum
            FROM dbcluster_private.alembic_version, dbcluster_private.installation
        """)
    ).one()
    return Installation(*row)


def require_installed(connection: Connection) -> Installation:
    require_access(connection)
    found = installed(connection)
    assert found
    found.refuse_if_newer()
    return found


def require_current(connection: Connection) -> None:
    if not require_installed(connection).is_current:
        raise InputError('the database does not match this code. Run "dbcluster migrate".')


def require_owner(connection: Connection) -> None:
    """Functions run with the rights of whoever made them, so one role makes and serves them all."""
    owner = connection.scalar(
        text("""
            SELECT pg_get_userbyid(nspowner) FROM pg_namespace
            WHERE nspname IN ('dbcluster', 'dbcluster_private')
              AND NOT pg_has_role(nspowner, 'USAGE')
        """)
    )
    if owner:
        raise InputError(f'dbcluster\'s schema here belongs to "{owner}". Log in as that role.')


def option_schemas() -> dict[str, Any]:
    """Each option's JSON Schema. Its `users` are the algorithms and other tasks that heed it."""
    schemas = Options.model_json_schema()["properties"]
    for option, schema in schemas.items():
        tasks = schema["tasks"]
        fits = [name for name, each in ALGORITHMS.items() if "fit" in tasks or each.heeds(option)]
        schema["users"] = fits + [task for task in tasks if task != "fit"]
    return schemas


def algorithm_traits() -> dict[str, Any]:
    return {name: asdict(algorithm) for name, algorithm in ALGORITHMS.items()}


@functools.cache
def checksum() -> str:
    """Changes with anything that `migrate` installs."""
    declared = [RELEASE, _REVISIONS, option_schemas(), algorithm_traits()]
    digest = hashlib.sha256(json.dumps(declared, sort_keys=True).encode())
    for path in SQL_FILES:
        digest.update(path.read_bytes())
    return digest.hexdigest()
