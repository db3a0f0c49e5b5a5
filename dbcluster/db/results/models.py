"""What the worker reads and writes of a model, all under the model's row lock."""

from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, text

from dbcluster.db.queue import Job
from dbcluster.errors import InputError


@dataclass(frozen=True)
class Model:
    name: str
    last_version: int
    last_segment_id: int
    published_run: int | None
    newest_run: int | None  # the published version's last scoring, or else its fit
    baseline_run: int | None  # what a refit is matched to: the published version, or the latest


class Overlap(NamedTuple):
    """The rows of a job's cluster that were in one segment before."""

    segment_id: int | None  # None where they had none
    cluster: int
    n_rows: int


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
    row = connection.execute(
        text("""
            SELECT model, last_version, last_segment_id, published_run, newest_run,
                coalesce(published_run, (
                    SELECT max(run_id) FROM dbcluster_private.runs
                    WHERE model = :model AND task = 'fit'))
            FROM dbcluster_private.models WHERE model = :model
        """),
        arguments,
    ).one()
    return Model(*row)


def member_overlap(connection: Connection, model: Model, job: Job) -> list[Overlap]:
    query = text("SELECT * FROM dbcluster_private.member_overlap(:model, :id, :draft)")
    draft = None if model.published_run else model.baseline_run
    rows = connection.execute(query, {"model": model.name, "id": job.id, "draft": draft})
    return [Overlap(*row) for row in rows]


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


def add_scoring(connection: Connection, model: Model, job: Job) -> list[Overlap]:
    """Brings in a scoring by the published version, and gives where its rows were before."""
    assert model.published_run
    assert model.newest_run
    if job.id < model.newest_run:  # it ended late, so later scorings go on top of it
        overlap = member_overlap(connection, model, job)
        publish(connection, model, model.published_run)
        return overlap
    query = text("SELECT * FROM dbcluster_private.add_members(:model, :id)")
    return [Overlap(*row) for row in connection.execute(query, {"model": model.name, "id": job.id})]
