"""The child process, which runs one job after another and may be killed at any moment."""

import gc
import tempfile
import traceback
from multiprocessing.connection import Connection

from dbcluster.db.connect import DATABASE_ERRORS, explain_error, may_pass
from dbcluster.db.queue import ClaimLostError, Job
from dbcluster.db.results.write import KeysLostError
from dbcluster.errors import DbclusterError, TransientError
from dbcluster.pipeline.connections import Connections
from dbcluster.pipeline.job import run_job
from dbcluster.pipeline.phase_monitor import Monitor
from dbcluster.runtime import memory
from dbcluster.runtime.threads import limit_blas, set_thread_count
from dbcluster.service.messages import Advance, Ended, Ready
from dbcluster.service.settings import Settings
from dbcluster.service.warm_up import warm_up


def serve(pipe: Connection, settings: Settings, warms_up: bool) -> None:
    limit_blas()
    set_thread_count(settings.threads)
    tempfile.tempdir = str(settings.spill_dir) if settings.spill_dir else None
    connections = Connections(settings.url, settings.source_url, settings.dask_address)
    if warms_up:
        warm_up()
    memory.set_limit(settings.memory_limit)
    gc.freeze()  # numba's many objects would make each collection slow
    pipe.send(Ready())
    while True:
        job = pipe.recv()
        monitor = Monitor(lambda phase, progress: pipe.send(Advance(phase, progress)))
        pipe.send(attempt(connections, job, monitor))
        gc.collect()


def attempt(connections: Connections, job: Job, monitor: Monitor) -> Ended:
    try:
        run_job(connections, job, monitor)
    except TransientError as error:
        return Ended("lost", str(error))
    except DbclusterError as error:
        return Ended("failed", str(error))
    except ClaimLostError:
        return Ended("lost", "the job, or the run that it builds on, was taken away")
    except KeysLostError as error:
        return Ended("lost", str(error))
    except MemoryError:
        return Ended("failed", "the worker ran out of memory. Use fewer rows, or a larger machine.")
    except DATABASE_ERRORS as error:
        cause = f"database error: {explain_error(error)}"
        return Ended("lost" if may_pass(error) else "failed", cause)
    except Exception as error:
        cause = f"internal error ({type(error).__name__}). The worker's log has the details."
        return Ended("failed", cause, traceback.format_exc())
    return Ended("succeeded")
