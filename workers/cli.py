"""`acuse worker`"""

import contextlib
import gc
import os
import sys

import click

from app.base import memory
from app.monitoring import announcements
from app.wiring.factory import create_worker_app
from workers.process import WorkerProcess


@click.command()
@click.option("--burst", is_flag=True, help="Exit when nothing is due.")
def worker(burst: bool) -> None:
    """Send mail: RQ workers in threads, and the sweeper."""
    memory.give_back_when_freed()
    app = create_worker_app()
    process = WorkerProcess(app)
    announcements.watch(app)
    # What is loaded by now stays for good, so no collection need walk it again.
    gc.freeze()
    _let_threads_finish_their_turn()
    process.run(burst=burst)
    # Idle threads still wait on Redis; tearing the interpreter down under them can crash.
    os._exit(0)


def _let_threads_finish_their_turn() -> None:
    """A thread that wakes would otherwise take the core from the GIL's holder, and then wait."""
    if sys.platform == "linux":
        # Some sandboxes refuse this, which costs only speed.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
