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
    baseline_run: int | None  # what a refit is matched to: the published version, or the latest


class Overlap(NamedTuple):
    """Rows of a job's cluster that an earlier version last put in one of its own."""

    earlier_cluster: int | None  # None where it never labelled them
    cluster: int
    n_rows: int


def lock_model(connection: Connection, job: Job) -> Model:
    """Makes the model if this is its first version."""
    arguments = {"model": job.model, "owner": job.owner}
    # An update, not just a lock, so that a user's repeatable-read transaction notices it.
    locked = connection.execute(
        text("""
            INSERT INTO dbcluster_private.models AS m (model, owner) VALUES (:model, :owner)
            ON CONFLICT (model) DO UPDATE SET last_version = m.last_version
            WHERE pg_has_role(to_regrole(quote_ident(excluded.owner))::oid,
                              to_regrole(quote_ident(m.owner))::oid, 'USAGE')
        """),
        arguments,
    )
    if locked.rowcount == 0:
        raise InputError(f'model "{job.model}" belongs to another role. Choose another name.')
    row = connection.execute(
        text("""
            SELECT model, last_version, last_segment_id, published_run,
                coalesce(published_run, (
                    SELECT max(run_id) FROM dbcluster_private.runs
                    WHERE model = :model AND task = 'fit'))
            FROM dbcluster_private.models WHERE model = :model
        """),
        arguments,
    ).one()
    return Model(*row)


def member_overlap(connection: Connection, earlier_run: int, job: Job) -> list[Overlap]:
    query = text("SELECT * FROM dbcluster_private.member_overlap(:earlier, :id)")
    rows = connection.execute(query, {"earlier": earlier_run, "id": job.id})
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


def publish(connection: Connection, job: Job) -> None:
    query = text("SELECT dbcluster_private.publish_run(:model, :id)")
    connection.execute(query, {"model": job.model, "id": job.id})


def publish_scoring(connection: Connection, job: Job, overlap: list[Overlap]) -> None:
    n_known = sum(each.n_rows for each in overlap if each.earlier_cluster is not None)
    query = text("SELECT dbcluster_private.publish_scoring(:model, :id, :n_known)")
    connection.execute(query, {"model": job.model, "id": job.id, "n_known": n_known})
