"""Work and shares follow the role itself, and a team's work stays with the team."""

import pytest

from dbcluster.db.schema.migrate import migrate
from tests.support.cases import TWO_GROUPS
from tests.support.everything import contents, relations

MODELS = "SELECT model FROM dbcluster.models ORDER BY 1"
REASSIGN = "SELECT dbcluster.reassign(%s, %s)"
WORKERS_ROUND = "SELECT dbcluster_private.rescue_jobs(gen_random_uuid(), '{}')"


@pytest.fixture
def as_role(db, ann):
    """A session of any role. Every role may read the table `points`."""
    ann.execute(f"GRANT SELECT ON {ann.load('points', TWO_GROUPS)} TO PUBLIC")

    def connect(role):
        session = db.connect("admin")
        session.execute(f"SET SESSION AUTHORIZATION {role}")
        return session

    return connect


@pytest.fixture
def leaver(db, ann, new_role, as_role):
    """A role that owns the model "theirs", and may read ann's model "anns"."""
    name = new_role("IN ROLE dbcluster_user")
    session = as_role(name)
    session.fit("points", k=2)
    session.fit("points", k=2, model="theirs")
    session.execute("SELECT dbcluster.share('theirs', %s)", db.reader.role)
    session.connection.close()
    ann.fit("points", k=2, model="anns")
    ann.execute("SELECT dbcluster.share('anns', %s)", name)
    return name


@pytest.fixture
def team(db, ann, new_role, as_role):
    """Ann and bob's team, which owns the tree model "common"."""
    name = new_role(f"IN ROLE dbcluster_user ROLE {ann.role}, {db.bob.role}")
    as_role(name).fit("points", k=2, model="common", algorithm="agglomerative")
    return name


def seen_by(session):
    service = {"dbcluster.workers", "dbcluster.queue", "dbcluster.options"}
    names = set(relations(session, "dbcluster")) - service
    return sorted(name for name in names if contents(session, name))


def owners(session, relation):
    return session.column(f"SELECT DISTINCT owner FROM dbcluster.{relation}")


def replace_role(db, name):
    db.admin.execute(f"DROP ROLE {name}; CREATE ROLE {name} IN ROLE dbcluster_user")


def test_a_new_role_with_an_old_name_gets_nothing(db, ann, leaver, as_role):
    replace_role(db, leaver)
    newcomer = as_role(leaver)
    assert not seen_by(newcomer)
    assert not ann.rows("SELECT * FROM dbcluster.shares")
    assert "you have no" in newcomer.refusal("SELECT dbcluster.delete_run(1)")
    assert "you own no" in newcomer.refusal("SELECT dbcluster.delete_model('theirs')")
    assert "belongs to another role" in newcomer.rejection("points", model="theirs")

    own = newcomer.fit("points", k=2)
    assert newcomer.column("SELECT run_id FROM dbcluster.runs") == [own.id]
    assert db.reader.column(MODELS) == ["theirs"]


def test_a_renamed_role_keeps_its_work_and_its_shares(db, ann, leaver, new_role, as_role):
    renamed = new_role()
    db.admin.execute(f"""
        DROP ROLE {renamed};
        ALTER ROLE {leaver} RENAME TO {renamed};
        CREATE ROLE {leaver} IN ROLE dbcluster_user;
    """)
    session = as_role(renamed)
    assert not seen_by(as_role(leaver))
    assert session.column(MODELS) == ["anns", "theirs"]
    assert owners(db.reader, "runs") == owners(db.reader, "models") == [renamed]
    assert ann.rows("SELECT * FROM dbcluster.shares") == [("anns", renamed)]
    assert session.fit("points", k=2, model="theirs").run.version == 2
    ann.execute("SELECT dbcluster.unshare('anns', %s)", renamed)
    assert session.column(MODELS) == ["theirs"]

    db.owner.execute(WORKERS_ROUND)
    assert owners(session, "jobs") == [renamed]


def test_following_a_rename_waits_for_no_lock(db, leaver, new_role, as_role):
    queued, renamed = as_role(leaver).submit("points", k=2), new_role()
    db.admin.execute(f"DROP ROLE {renamed}; ALTER ROLE {leaver} RENAME TO {renamed}")
    session = as_role(renamed)
    db.owner.execute("SET lock_timeout = '5s'")
    with session.connection.transaction():
        session.execute("SELECT dbcluster.cancel(%s)", queued)
        db.owner.execute(WORKERS_ROUND)
    migrate(db.engine)
    assert owners(session, "jobs") == [renamed]


def test_two_first_jobs_of_a_role_do_not_wait_for_each_other(db, ann, as_role):
    other = db.connect("ann")
    other.execute("SET lock_timeout = '5s'")
    with ann.connection.transaction():
        first = ann.submit("points", k=2, model="m")
        second = other.submit("points", k=2, model="m")
    assert [ann.finish(job).run.version for job in (first, second)] == [1, 2]
    assert db.owner.value(REASSIGN, ann.role, db.bob.role) == 2
    assert not seen_by(ann)


@pytest.mark.parametrize("state", ["alive", "dropped", "replaced"])
def test_reassign_passes_on_work_and_ends_shares(db, ann, leaver, as_role, state):
    if state == "dropped":
        db.admin.execute(f"DROP ROLE {leaver}")
    elif state == "replaced":
        replace_role(db, leaver)
        as_role(leaver).fit("points", k=2, model="newcomers")

    assert db.owner.value(REASSIGN, leaver, db.bob.role) == 2
    assert db.bob.column(MODELS) == db.reader.column(MODELS) == ["theirs"]
    assert [owners(db.bob, each) for each in ("jobs", "runs", "models")] == [[db.bob.role]] * 3
    assert not ann.rows("SELECT * FROM dbcluster.shares")
    db.bob.execute("SELECT dbcluster.unshare('theirs', %s)", db.reader.role)
    db.bob.execute("SELECT dbcluster.delete_model('theirs'), dbcluster.delete_run(1)")
    if state == "alive":
        assert not seen_by(as_role(leaver))
    elif state == "replaced":
        assert as_role(leaver).column(MODELS) == ["newcomers"]


def test_reassign_to_the_same_name_lets_a_new_role_take_over(db, leaver, as_role):
    replace_role(db, leaver)
    for _ in range(2):
        assert db.owner.value(REASSIGN, leaver, leaver) == 2
        assert as_role(leaver).column(MODELS) == ["anns", "theirs"]


def test_reassign_waits_for_running_jobs_and_needs_a_real_role(db, ann):
    ann.submit(ann.load("points", TWO_GROUPS), k=2)
    db.claim()
    assert "does not exist" in db.owner.refusal(REASSIGN, ann.role, "nobody at all")
    assert "is running" in db.owner.refusal(REASSIGN, ann.role, db.bob.role)


@pytest.mark.parametrize("is_dropped", [False, True])
def test_the_schemas_owner_clears_up_anyones_work(db, leaver, as_role, is_dropped):
    queued = as_role(leaver).submit("points", k=2)
    if is_dropped:
        db.admin.execute(f"DROP ROLE {leaver}")
        migrate(db.engine)
    assert db.owner.value("SELECT dbcluster.cancel(%s)", queued)
    assert db.owner.value("SELECT dbcluster.forget('theirs', 1)") == 1
    assert db.owner.value("SELECT dbcluster.prune('theirs', 1)") == 0
    db.owner.execute("SELECT dbcluster.delete_run(id) FROM dbcluster.jobs WHERE model IS NULL")
    db.owner.execute("SELECT dbcluster.delete_model(model) FROM dbcluster.models")
    assert not seen_by(db.owner)


def test_a_teams_members_share_its_work(db, ann, team):
    own = ann.fit("points", k=2)
    ann.execute(f"SET ROLE {team}")
    common = ann.fit("points", k=2)
    assert db.bob.column("SELECT run_id FROM dbcluster.runs WHERE model IS NULL") == [common.id]
    assert "you have no" in ann.refusal("SELECT dbcluster.delete_run(%s)", own.id)
    db.bob.execute("SELECT dbcluster.delete_run(%s)", common.id)
    assert not ann.rows("SELECT * FROM dbcluster.runs WHERE model IS NULL")


def test_what_a_member_does_with_a_teams_work_stays_with_the_team(db, ann, team, as_role):
    bob = db.bob
    loose_tree = as_role(team).fit("points", k=2, algorithm="agglomerative")
    refit = bob.fit("points", k=2, model="common", algorithm="agglomerative")
    made = [bob.score("common", "points").id]
    for tree in (1, loose_tree.id, refit.id):
        made.append(bob.finish(bob.value("SELECT dbcluster.cut(%s, 3)", tree)).id)
    queued = bob.value("SELECT dbcluster.score('common', 'points')")
    bobs = f"SELECT run_id FROM dbcluster.runs WHERE owner = '{bob.role}' ORDER BY 1"
    assert bob.column(bobs) == ann.column(bobs) == [refit.id, *made]
    # The rows that bob's rights read are not the team's to see.
    assert not ann.rows("SELECT FROM dbcluster_private.chunks WHERE job_id = %s", queued)

    db.admin.execute(f"REVOKE {team} FROM {bob.role}")
    assert not seen_by(bob)
    assert not bob.rows("SELECT FROM dbcluster_private.chunks")
    assert "you have no" in bob.refusal("SELECT dbcluster.cut(%s, 4)", refit.id)
    assert ann.value("SELECT dbcluster.cancel(%s)", queued)
    ann.execute("SELECT dbcluster.publish('common', 1)")
    for run_id in (*made, refit.id):
        ann.execute("SELECT dbcluster.delete_run(%s)", run_id)
    assert not ann.column(bobs)


def test_a_members_version_is_the_teams_even_if_the_model_was_not_yet_there(db, team, as_role):
    as_role(team).submit("points", k=2, model="young")
    teams = db.claim()
    job = db.bob.submit("points", k=2, model="young")
    db.run(teams)
    db.work()
    db.admin.execute(f"REVOKE {team} FROM {db.bob.role}")
    assert not seen_by(db.bob)
    assert db.ann.column("SELECT version FROM dbcluster.runs WHERE run_id = %s", job) == [2]


def test_a_teams_fits_run_one_by_one_whoever_submits_them(db, ann, team):
    first, second = (each.submit("points", k=2, model="common") for each in (ann, db.bob))
    running = db.claim()
    assert (running.id, db.claim()) == (first, None)
    db.run(running)
    assert db.claim().id == second
