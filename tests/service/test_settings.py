"""No default of a database or a role stops the worker or the command line."""

from tests.service.processes import cli

ODD_SETTINGS = {
    "DateStyle": "SQL, DMY",
    "IntervalStyle": "sql_standard",
    "TimeZone": "Asia/Kathmandu",
    "extra_float_digits": "-12",
    "bytea_output": "escape",
    "array_nulls": "off",
    "standard_conforming_strings": "off",
    "quote_all_identifiers": "on",
    "row_security": "off",
    "search_path": "",
    "client_encoding": "LATIN1",
    "default_transaction_isolation": "serializable",
}


def set_defaults(db, settings):
    for name, value in settings.items():
        db.admin.execute(f"ALTER DATABASE {db.name} SET {name} = %s", value)


def test_odd_formats(service, tmp_path):
    db = service.db
    jobs = service.submit(model="m"), service.submit(read="direct"), service.submit(model="m")
    set_defaults(db, ODD_SETTINGS)
    worker = service.worker("--source-url", db.url("ann"))
    for job in jobs:
        service.assert_succeeds(job)
    for command in (["status"], ["report", str(jobs[0]), "-o", str(tmp_path / "page.html")]):
        finished = cli(*command, url=db.url("ann"))
        assert (finished.returncode, finished.stderr) == (0, "")
    worker.stop()


def test_timeouts(service):
    db = service.db
    job = service.submit(at="results")
    timeouts = ["statement_timeout", "idle_in_transaction_session_timeout", "idle_session_timeout"]
    if db.admin.connection.info.server_version >= 170000:
        timeouts.append("transaction_timeout")
    set_defaults(db, dict.fromkeys(timeouts, "2s"))
    service.worker()
    service.await_backend("PgSleep")
    db.admin.execute("SELECT pg_sleep(2.5)")
    service.release(job)
    service.assert_succeeds(job)
