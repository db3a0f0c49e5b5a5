"""Imports the dashboard into a running Superset, or replaces it there.

The passwords come from SUPERSET_PASSWORD and DBCLUSTER_READER_PASSWORD, or are asked for.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from getpass import getpass
from itertools import count
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import requests

from dashboards.bundle import SLUG, bundle, identity
from dashboards.source import DATASETS

VIEWER_ROLE = "dbcluster viewer"


class Superset:
    """A session with Superset's REST API."""

    def __init__(self, url: str, user: str, password: str) -> None:
        self.url = url.rstrip("/")
        self._session = requests.Session()
        login = {"username": user, "password": password, "provider": "db"}
        remedy = "Check Superset's address, --user and SUPERSET_PASSWORD."
        token = self.call("POST", "security/login", remedy, json=login)["access_token"]
        self._session.headers.update({"Authorization": f"Bearer {token}", "Referer": self.url})
        self._session.headers["X-CSRFToken"] = self.call("GET", "security/csrf_token/")["result"]

    def call(
        self, method: str, path: str, remedy: str = "See Superset's log.", **arguments: Any
    ) -> Any:
        address = f"{self.url}/api/v1/{path}"
        try:
            response = self._session.request(method, address, timeout=120, **arguments)
            if response.ok:
                return response.json()
            cause = f"{response.status_code} {response.text.strip()[:500]}"
        except requests.RequestException as error:
            cause = str(error)
        sys.exit(f"{address} failed: {cause}\n{remedy}")

    def find(self, kind: str) -> Iterator[Any]:
        """All roles, or all of another kind of thing in Superset's security API."""
        for page in count():
            query = {"q": json.dumps({"page": page, "page_size": 100})}
            if not (found := self.call("GET", f"security/{kind}/", params=query)["result"]):
                return
            yield from found


def install(superset: Superset, database_url: str) -> None:
    superset.call(
        "POST",
        "database/test_connection/",
        "Check the database URL, as Superset's host sees it, and DBCLUSTER_READER_PASSWORD.",
        json={"sqlalchemy_uri": database_url},
    )
    superset.call("POST", "assets/import/", files={"bundle": ("bundle.zip", bundle(database_url))})
    for name in DATASETS:
        number = superset.call("GET", f"dataset/{identity('datasets', name)}")["id"]
        remedy = (
            "Run `dbcluster migrate` in that database, and GRANT dbcluster_reader to the login."
        )
        superset.call("PUT", f"dataset/{number}/refresh", remedy)


def add_viewer_role(superset: Superset) -> None:
    """With Gamma, it opens the dashboard and downloads its lists. It gives no other data."""
    roles = {role["name"]: role["id"] for role in superset.find("roles")}
    number = roles.get(VIEWER_ROLE)
    number = number or superset.call("POST", "security/roles/", json={"name": VIEWER_ROLE})["id"]
    rights = [
        right["id"]
        for right in superset.find("permissions-resources")
        if right["permission"]["name"] == "datasource_access"
        and right["view_menu"]["name"].startswith(f"[{SLUG}].[{SLUG}_")
    ]
    superset.call(
        "POST", f"security/roles/{number}/permissions", json={"permission_view_menu_ids": rights}
    )


def with_password(url: str, password: str) -> str:
    if unquote(password) != password:
        sys.exit(
            "Superset misreads a database password in which two hex digits follow a %. "
            "Choose another DBCLUSTER_READER_PASSWORD."
        )
    return url.replace("@", f":{quote(password, safe='')}@", 1)


def _database_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "postgresql" or not parts.username or parts.password is not None:
        raise argparse.ArgumentTypeError(
            "write it as postgresql://login@host/database, "
            "and put the password in DBCLUSTER_READER_PASSWORD"
        )
    return url


def _secret(variable: str) -> str:
    return os.environ[variable] if variable in os.environ else getpass(f"{variable}: ")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m dashboards.install", description=__doc__)
    parser.add_argument("superset", help="such as http://localhost:8088")
    parser.add_argument("database", type=_database_url, help="postgresql://login@host/database")
    parser.add_argument("--user", default="admin", help="a Superset admin (default: admin)")
    arguments = parser.parse_args()
    superset = Superset(arguments.superset, arguments.user, _secret("SUPERSET_PASSWORD"))
    install(superset, with_password(arguments.database, _secret("DBCLUSTER_READER_PASSWORD")))
    add_viewer_role(superset)
    print(f"Imported {superset.url}/superset/dashboard/{SLUG}/")


if __name__ == "__main__":
    main()
