"""Ways to bring workers to the moment that a test is about, and to read what they did."""

from sqlalchemy import select

from app import send_email
from app.dispatch.models import Heartbeat
from app.outbox.models import Event
from tests.support.site import CONTENT
from tests.support.smtp import Gate
from tests.support.waiting import wait_for

# For a process to start, or to notice something, on a machine with much else to do.
PATIENCE = 60
_BEFORE_A_RECIPIENT_IS_KNOWN = ("connect", "ehlo", "auth", "mail")


def start_workers(site, count, **settings):
    workers = [site.start("acuse", "worker", **settings) for _ in range(count)]
    return [worker.wait_for_output("worker_started") for worker in workers]


def send_many(site, count, kind="welcome", name="user"):
    with site.transaction():
        return [
            send_email(kind, f"{name}{number}@example.com", **CONTENT.get(kind, {}))
            for number in range(count)
        ]


def hold_at(site, smtp, step, kind="welcome", name=None, to=None):
    """Queue a mail, and return its job and its gate once a worker is waiting at `step`.

    A second after all its threads are held, a worker sends other domains' mail on its spare
    connection. So a mail that must wait needs a held mail's domain.
    """
    # A domain of its own: after 5 s it counts as slow, and that would hold other mail back.
    address = to or f"held@{name or kind}.{step}.example.com".replace("_", "-")
    only_for = None if step in _BEFORE_A_RECIPIENT_IS_KNOWN else address
    gate = smtp.on(step, Gate(), times=1, to=only_for)
    job = site.send(kind, address)
    assert gate.reached.wait(PATIENCE), f"No worker came to {step}"
    return job, gate


def prove_threads_work(site, smtp, threads):
    """Each thread must hold a mail at the same moment: being alive is not enough."""
    held = [hold_at(site, smtp, "rcpt", name=f"thread{number}") for number in range(threads)]
    for _job, gate in held:
        gate.open()
    for job, _gate in held:
        site.wait_for_job(job, PATIENCE, status="sent")


def wait_for_sweeps(site):
    """Until every sweeper has made a whole round since now: each ends with its heartbeat."""

    def beats():
        return set(site.rows(select(Heartbeat.name, Heartbeat.seen_at)))

    for _ in range(2):
        before = wait_for(beats, PATIENCE, "a heartbeat")
        wait_for(lambda before=before: beats().isdisjoint(before), PATIENCE, "the next heartbeat")


def attempts_started(site):
    return site.rows(select(Event).filter_by(type="attempt_started").order_by(Event.at))


def endings(site, job):
    """How each attempt that did not send the job ended."""
    details = [event.detail or {} for event in site.events(job) if event.type != "late_reply"]
    return [detail["ending"] for detail in details if "ending" in detail]


def made_by(event, worker):
    return f".{worker.popen.pid}." in event.actor
