"""Freezes a dump with every kind of result, which each later schema must open whole.

Run it once for each release that changes the schema: python -m tests.migrations.freeze
"""

import gzip
import json
import re

from dbcluster.db.schema.installation import RELEASE
from dbcluster.db.schema.migrate import migrate
from tests.migrations.site import FROZEN, new_site
from tests.support.everything import populate

OLDEST_MAJOR = 15  # its dumps load on every later one


def main():
    with new_site(OLDEST_MAJOR) as site:
        migrate(site.db.engine)
        site.grant_roles()
        populate(site.db.ann, site.db.reader.role)
        # Only the newest releases of psql know these commands.
        dump = re.sub(r"(?m)^\\(un)?restrict .*\n", "", site.dump())
        frozen = {"dump": dump, "shown": site.shown()}
    FROZEN.mkdir(exist_ok=True)
    path = FROZEN / f"{RELEASE}.json.gz"
    path.write_bytes(gzip.compress(json.dumps(frozen).encode(), mtime=0))
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
