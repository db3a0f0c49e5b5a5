"""The command line. Each command imports what it needs, so that the others start quickly."""

import csv
import json
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ByteSize, TypeAdapter
from typer import Argument, Option

from dbcluster import terminal
from dbcluster.algorithms import ALGORITHMS
from dbcluster.client.database import Database, connect
from dbcluster.client.errors import NotFoundError
from dbcluster.client.model import Model
from dbcluster.client.run import Run
from dbcluster.db.connect import DATABASE_ERRORS, explain_error, open_engine
from dbcluster.db.queue import DEFAULT_MAX_ATTEMPTS
from dbcluster.db.schema.installation import RELEASE, require_installed
from dbcluster.errors import DbclusterError, InputError
from dbcluster.options import MAX_K

# A rich traceback could show a URL's password among its local variables.
app = typer.Typer(
    help="Cluster the data in your PostgreSQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Url = Annotated[
    str,
    Option(envvar="DBCLUSTER_URL", help="A postgresql:// URL. libpq's PG* variables work too."),
]
Source = Annotated[str, Argument(help="A table or view, named as in SQL.")]
Key = Annotated[
    str | None, Option(help="A unique column, or several as '(a, b)'.  [default: found]")
]
JobOptions = Annotated[str, Option(metavar="JSON", help="""Such as '{"seed": 7}'.""")]
RunOrModel = Annotated[str, Argument(help="A finished run's id, or a model's name.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: terminal.warn(str(message))
    try:
        app()
    except DbclusterError as error:
        terminal.complain(str(error))
        sys.exit(1)
    except DATABASE_ERRORS as error:
        terminal.complain(explain_error(error))
        sys.exit(1)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, Option("--version", help="Print the release.")] = False,
) -> None:
    if version:
        terminal.say(f"dbcluster {RELEASE}")
        raise typer.Exit


@app.command()
def demo(
    keep: Annotated[bool, Option("--keep", help="Stay up, and print the psql line.")] = False,
    output: Annotated[Path, Option("--output", "-o", help="Where the report goes.")] = Path(
        "dbcluster-demo.html"
    ),
) -> None:
    """Cluster generated customers in a throwaway PostgreSQL."""
    from dbcluster.demo import run_demo

    run_demo(keep, output)


@app.command()
def migrate(url: Url = "") -> None:
    """Install or upgrade dbcluster in a database. Safe to repeat."""
    from dbcluster.db.schema.advice import advice
    from dbcluster.db.schema.migrate import migrate

    engine = open_engine(url)
    changed = migrate(engine)
    terminal.say(f"dbcluster {RELEASE} {'is now' if changed else 'was already'} installed.")
    for note in advice(engine):
        terminal.say(f"note: {note}")


def _bytes(size: str) -> int:
    n_bytes = TypeAdapter(ByteSize).validate_python(size)
    if n_bytes < 200_000_000:
        raise typer.BadParameter("a worker needs 200MB at the least")
    return n_bytes


@app.command()
def worker(
    url: Url = "",
    once: Annotated[bool, Option("--once", help="Exit when no job is waiting.")] = False,
    lease_seconds: Annotated[
        float, Option(min=1, max=86_400, help="How long a silent worker keeps its job.")
    ] = 30,
    threads: Annotated[int | None, Option(min=1, max=512, help="[default: every core]")] = None,
    memory_limit: Annotated[
        int | None,
        Option(parser=_bytes, metavar="SIZE", help="Such as 4GB.  [default: 80% of the memory]"),
    ] = None,
    time_limit: Annotated[float, Option(min=1, help="Seconds that a job may run.")] = 86_400,
    max_attempts: Annotated[
        int, Option(min=1, max=100, help="A job fails when this many attempts are lost.")
    ] = DEFAULT_MAX_ATTEMPTS,
    precompile: Annotated[
        bool, Option(envvar="DBCLUSTER_PRECOMPILE", help="Compile every algorithm while idle.")
    ] = True,
    source_url: Annotated[
        str | None,
        Option(envvar="DBCLUSTER_SOURCE_URL", help="The login for direct reads.  [default: --url]"),
    ] = None,
    spill_dir: Annotated[
        Path | None,
        Option(
            exists=True,
            file_okay=False,
            writable=True,
            help="Local disk for jobs that outgrow memory.  [default: the temporary folder]",
        ),
    ] = None,
    dask: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="A Dask scheduler, for k-means, scoring and evaluation."),
    ] = None,
) -> None:
    """Run jobs until stopped."""
    from dbcluster.runtime.memory import default_limit
    from dbcluster.service.settings import Settings, usable_cores
    from dbcluster.service.supervisor import run_worker

    if dask and not find_spec("distributed"):
        raise InputError('--dask needs Dask. Install dbcluster with its extra "dask".')
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("dbcluster").setLevel(logging.INFO)
    run_worker(
        Settings(
            url=url,
            source_url=source_url,
            once=once,
            lease_seconds=lease_seconds,
            threads=threads or usable_cores(),
            memory_limit=memory_limit or default_limit(),
            time_limit_seconds=time_limit,
            spill_dir=spill_dir,
            dask_address=dask,
            max_attempts=max_attempts,
            precompile=precompile,
        )
    )


@app.command()
def run(
    source: Source,
    features: Annotated[
        list[str] | None, Option(help="Columns, with commas between.  [default: chosen]")
    ] = None,
    key: Key = None,
    algorithm: Annotated[
        str | None, Option(help=f"{', '.join(ALGORITHMS)}.  [default: kmeans]")
    ] = None,
    k: Annotated[
        int | None, Option("--k", "-k", min=1, max=MAX_K, help="Clusters.  [default: chosen]")
    ] = None,
    truth: Annotated[str | None, Option(help="A column of known classes.")] = None,
    model: Annotated[
        str | None, Option(help="Make the run this model's next version, with its settings.")
    ] = None,
    options: JobOptions = "{}",
    as_json: AsJson = False,
    url: Url = "",
) -> None:
    """Submit a job, wait for it, and print the result. Ctrl-C cancels it."""
    request = {"key": key, "algorithm": algorithm, "k": k, "truth": truth, "model": model}
    columns, given = _parse_columns(features) if features else None, _parse_options(options)
    with _cancelling():
        result = connect(url).submit(source, columns, options=given, **request).wait()
    (terminal.show_json if as_json else terminal.show_run)(terminal.summary(result))


@app.command()
def score(
    model: Annotated[str, Argument(help="A model that you own.")],
    source: Source,
    key: Annotated[str | None, Option(help="[default: the model's]")] = None,
    options: JobOptions = "{}",
    as_json: AsJson = False,
    url: Url = "",
) -> None:
    """Label a table with a model, and print who moved and what drifted. Ctrl-C cancels it."""
    given = _parse_options(options)
    with _cancelling():
        result = connect(url).model(model).score(source, key=key, options=given)
    (terminal.show_json if as_json else terminal.show_scoring)(terminal.summary(result))


@contextmanager
def _cancelling() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        terminal.complain("interrupted, so the job was cancelled unless it had ended.")
        raise


def _parse_columns(lists: list[str]) -> list[str]:
    """SQL's braces around a list are fine too."""
    lines = (each[1:-1] if each[:1] + each[-1:] == "{}" else each for each in lists)
    return [name for names in csv.reader(lines, skipinitialspace=True) for name in names]


def _parse_options(options: str) -> Any:
    try:
        return json.loads(json.dumps(json.loads(options), allow_nan=False))
    except ValueError as error:
        raise InputError(
            f"""--options is not JSON ({error}). Write it as '{{"seed": 7}}'."""
        ) from None


@app.command()
def status(as_json: AsJson = False, url: Url = "") -> None:
    """Show the schema's version, the workers and the queue."""
    db = connect(url)
    with db.engine.connect() as connection:
        schema = require_installed(connection)
    found = {"release": schema.release, "schema": schema.revision, "is_current": schema.is_current}
    views = {view: db.records(view) for view in ("workers", "queue")}
    (terminal.show_json if as_json else terminal.show_status)(found | views)


@app.command()
def report(
    run_or_model: RunOrModel,
    output: Annotated[Path, Option("--output", "-o", help="The HTML file to write.")],
    url: Url = "",
) -> None:
    """Write the report of a run, or of a model's newest run, as one self-contained HTML page."""
    found = _find(connect(url), run_or_model)
    (found.newest_run if isinstance(found, Model) else found).report(output)
    terminal.say(f"Wrote {output}")


@app.command()
def export(
    run_or_model: RunOrModel,
    output: Annotated[Path, Option("--output", "-o", help="The .csv or .xlsx file to write.")],
    segment: Annotated[str | None, Option(help="Only this segment, or cluster.")] = None,
    columns: Annotated[
        list[str] | None, Option(help="Columns of the source to add, or '*' for all.")
    ] = None,
    source: Annotated[
        str | None, Option(help="The table that has those columns.  [default: the run's]")
    ] = None,
    url: Url = "",
) -> None:
    """Write the keys and labels of a run, or a model's current ones."""
    wanted = _parse_columns(columns or [])
    found = _find(connect(url), run_or_model)
    n_rows = found.export(output, segment=segment, columns=wanted, source=source)
    terminal.say(f"Wrote {n_rows:,} rows to {output}")


def _find(db: Database, name: str) -> Run | Model:
    """A number is a run's id. It is a model's name only where there is no such run."""
    if not name.isdecimal():
        return db.model(name)
    with suppress(NotFoundError):
        return db.get_run(db.get_run(int(name)).info["run_id"])
    with suppress(NotFoundError):
        return db.model(name)
    return db.get_run(int(name))  # whose error says why it has no results
