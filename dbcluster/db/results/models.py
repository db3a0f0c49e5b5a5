"""What the worker reads and writes of a model. Writing needs the model's row lock."""

from dataclasses import dataclass

from sqlalchemy import Connection, text

from dbcluster.db.queue import Job
from dbcluster.errors import InputError


@dataclass(frozen=True)
class Model:
    name: str
    last_version: int = 0
    last_segment_id: int = 0
    n_changes: int = 0  # to the current labels
    published_run: int | None = None
    newest_run: int | None = None  # the published version's last scoring, or else its fit
    baseline_run: int | None = None  # a refit is matched to it: the published or latest version
    numbering: int | None = None  # of the newest run, or else of the baseline


def read_model(connection: Connection, job: Job) -> Model:
    """As it would be when new, if it does not exist yet."""
    assert job.model
    row = connection.execute(
        text("""
            SELECT last_version, last_segment_id, n_changes, published_run, newest_run, baseline, (
                SELECT numbering FROM dbcluster_private.runs
                WHERE run_id = coalesce(newest_run, baseline))
            FROM dbcluster_private.models, coalesce(published_run, (
                SELECT max(run_id) FROM dbcluster_private.runs
                WHERE model = :model AND task = 'fit')) AS baseline
            WHERE model = :model
        """),
        {"model": job.model},
    ).first()
    return Model(job.model, *(row or ()))


def lock_model(connection: Connection, job: Job) -> Model:
    """Makes the model if this is its first version."""
    arguments = {"model": job.model, "id": job.id}
    # An update, not just a lock, so that a user's repeatable-read transaction notices it.
    locked = connection.execute(
        text("""
            INSERT INTO dbcluster_private.models AS m (model, owner_id)
            SELECT :model, holder_id FROM dbcluster.jobs WHERE id = :id
            ON CONFLICT (model) DO UPDATE SET last_version = m.last_version
            WHERE dbcluster_private.inherits(excluded.owner_id, m.owner_id)
        """),
        arguments,
    )
    if locked.rowcount == 0:
        raise InputError(f'model "{job.model}" belongs to another role. Choose another name.')
    return read_model(connection, job)


def add_version(connection: Connection, model: Model, new_segment_ids: list[int]) -> None:
    connection.execute(
        text("""
            WITH added AS (
                INSERT INTO dbcluster_private.segments
                SELECT :model, id, 'Segment ' || id FROM unnest(CAST(:ids AS integer[])) AS id
                RETURNING segment_id
            )
            UPDATE dbcluster_private.models
            SET last_version = last_version + 1,
                last_segment_id = coalesce((SELECT max(segment_id) FROM added), last_segment_id)
            WHERE model = :model
        """),
        {"model": model.name, "ids": new_segment_ids},
    )


def publish(connection: Connection, model: Model, run_id: int) -> None:
    query = text("SELECT dbcluster_private.publish_run(:model, :id)")
    connection.execute(query, {"model": model.name, "id": run_id})


def add_scoring(connection: Connection, model: Model, job: Job) -> None:
    """Makes current the labels of a scoring by the published version."""
    assert model.published_run
    assert model.newest_run
    if job.id < model.newest_run:  # it ended late, so later scorings go on top of it
        publish(connection, model, model.published_run)
    else:
        query = text("SELECT dbcluster_private.make_current(:model, :id)")
        connection.execute(query, {"model": model.name, "id": job.id})
