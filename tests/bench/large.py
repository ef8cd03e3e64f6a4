"""Forty mails of 10 MB: all at once into `acuse smtpd`, and then out through one worker."""

import base64
import random
import re
import statistics
from pathlib import Path

from app.dispatch.pauses import pause, resume
from app.intake.naming import READY_MADE_KIND
from tests.bench.doors import new_key, seconds_for, start_smtpd
from tests.bench.figures import ratio, table
from tests.bench.sink import PROVIDER, Sink
from tests.bench.systems import AcuseAlone
from tests.support.smtpd import SENDER, letter, logged_in
from tests.support.waiting import wait_for

_ROOM = 512


def large(servers, size):
    count = size.of(40, least=2)
    content = base64.encodebytes(random.Random(0).randbytes(7_300_000)).replace(b"\n", b"\r\n")

    def send(client, number):
        client.sendmail(SENDER, f"large{number}@example.com", letter(number, content))

    with Sink(PROVIDER) as sink, AcuseAlone(servers, sink, 32) as system:
        site, resets = system.site, (f"reset{n}@example.com" for n in range(10**9))

        def reset_ms():
            began = system.enqueue([to := next(resets)])
            return (sink.wait_for_mail_to(to) - began) * 1000

        def sent():
            return [at for to, at in sink.arrivals() if to.startswith("large")]

        key, (door, port) = new_key(site), start_smtpd(site)
        seconds_for(send, [logged_in(port, key) for _ in range(count)], range(count))
        door_peak = _peak_megabytes(door)
        door.kill()

        with site.transaction() as conn:
            pause(conn, READY_MADE_KIND, actor="bench")
        worker = site.start_worker(WORKER_CONCURRENCY="32")
        idle = [reset_ms() for _ in range(size.of(20, least=2))][1:]
        with site.transaction() as conn:
            resume(conn, READY_MADE_KIND, actor="bench")
        wait_for(sent, 120, "a large mail")
        behind = [reset_ms()]
        while len(sent()) < count:
            behind.append(reset_ms())
        worker_peak, seconds = _peak_megabytes(worker), sent()[-1] - sent()[0]

    rows = [
        ("smtpd's peak RSS, MB", f"{door_peak:.0f}", f"{door_peak / _ROOM:.2f}x of {_ROOM}"),
        ("worker's peak RSS, MB", f"{worker_peak:.0f}", f"{worker_peak / _ROOM:.2f}x of {_ROOM}"),
        ("a reset, p50, ms", f"{statistics.median(behind):.0f}", f"{ratio(behind, idle)} of idle"),
        ("the slowest reset, ms", f"{max(behind):.0f}", f"{ratio([max(behind)], idle)} of idle"),
        ("from the first large mail to the last, s", f"{seconds:.1f}", ""),
    ]
    table(f"{count} mails of 10 MB, 32 connections", ("measure", "result", "ratio"), rows)


def _peak_megabytes(process):
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
