"""`acuse worker`"""

import gc
import os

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
    ended_well = process.run(burst=burst)
    # Idle threads still wait on Redis; tearing the interpreter down under them can crash.
    os._exit(0 if ended_well else 1)
