"""The command line. Each command imports what it needs, so that the others start quickly."""

import csv
import json
import logging
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ByteSize, TypeAdapter
from typer import Argument, Option

from dbcluster import terminal
from dbcluster.db import client
from dbcluster.db.connect import DATABASE_ERRORS, explain_error, open_engine
from dbcluster.db.queue import DEFAULT_MAX_ATTEMPTS
from dbcluster.db.schema.installation import RELEASE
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
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def main() -> None:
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
        )
    )


@app.command()
def run(
    source: Annotated[str, Argument(help="A table or view, named as in SQL.")],
    features: Annotated[
        list[str] | None, Option(help="Columns, with commas between.  [default: the numeric ones]")
    ] = None,
    key: Annotated[str | None, Option(help="A unique column.  [default: the primary key]")] = None,
    algorithm: Annotated[
        str, Option(help="kmeans, kmedoids, agglomerative, divisive, som or dbscan.")
    ] = "kmeans",
    k: Annotated[
        int | None, Option("--k", "-k", min=1, max=MAX_K, help="Clusters.  [default: chosen]")
    ] = None,
    truth: Annotated[str | None, Option(help="A column of known classes.")] = None,
    model: Annotated[str | None, Option(help="Make the run this model's next version.")] = None,
    options: Annotated[str, Option(metavar="JSON", help="""Such as '{"seed": 7}'.""")] = "{}",
    as_json: AsJson = False,
    url: Url = "",
) -> None:
    """Submit a job, wait for it, and print the result. Ctrl-C cancels it."""
    request = {
        "source": source,
        "features": _parse_features(features) if features else None,
        "key": key,
        "algorithm": algorithm,
        "k": k,
        "truth": truth,
        "model": model,
        "options": _parse_options(options),
    }
    engine = open_engine(url)
    run_id = client.submit(engine, request)
    try:
        terminal.follow_with_bar(engine, run_id)
    except KeyboardInterrupt:
        client.cancel(engine, run_id)
        terminal.complain(f"interrupted, so job {run_id} was cancelled unless it had ended.")
        raise
    (terminal.show_json if as_json else terminal.show_run)(client.summary(engine, run_id))


def _parse_features(lists: list[str]) -> list[str]:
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
    (terminal.show_json if as_json else terminal.show_status)(client.status(open_engine(url)))


@app.command()
def report(
    run_id: Annotated[int, Argument(help="A finished run.")],
    output: Annotated[Path, Option("--output", "-o", help="The HTML file to write.")],
    url: Url = "",
) -> None:
    """Write a run's report as one self-contained HTML page."""
    from dbcluster.report import write_report

    write_report(open_engine(url), run_id, output)
    terminal.say(f"Wrote {output}")
