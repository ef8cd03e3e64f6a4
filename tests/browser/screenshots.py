"""Makes the README's images from a made-up day: `pytest tests/browser/screenshots.py -k sqlite`."""

import random
from math import cos, pi

from app.dispatch import heartbeats
from tests.monitoring.past import DAY, HOUR, PRIORITIES, Past
from tests.support.processes import ROOT
from tests.support.staff import log_in


def made_up_day(site):
    past, dice = Past(site), random.Random(1)
    for number in range(7000):
        ago, kind = dice.uniform(60, DAY), dice.choice([*PRIORITIES])
        if dice.random() > 0.6 + 0.4 * cos(2 * pi * (ago - 15 * HOUR) / DAY):
            continue
        name, waited = f"user{number}", dice.lognormvariate(-2.8, 1)
        if number % 700 == 0:
            past.job(name, kind, ago + HOUR, waited=waited, failed=HOUR, attempts=12)
            continue
        attempts, user_id = 1 + (dice.random() < 0.03), None if number % 20 == 0 else "7"
        sent = waited + dice.uniform(0.1, 0.3) + 30 * (attempts - 1)
        past.job(name, kind, ago, waited=waited, sent=sent, attempts=attempts, user_id=user_id)
        if number % 30 == 0:
            past.skipped(name, kind, ago, 1)
    past.write()


def test_make_the_images(site, smtp, open_page):
    job = site.send("payment_notice", user_id="4821", trigger="invoice.paid", locale="es")
    smtp.on("rcpt", "452 4.2.2 Mailbox full")
    site.deliver()
    site.travel(minutes=2)
    site.deliver()
    made_up_day(site)
    with site.transaction() as conn:
        for name in ("worker.1", "worker.2"):
            heartbeats.beat(conn, name, threads=8, in_hand=0, reaches_redis=True)

    url, page = site.serve(), log_in(open_page(), site, address="admin@example.com")
    page.set_viewport_size({"width": 1200, "height": 1100})
    for name, path in {"overview": "/ops/", "job": f"/ops/jobs/{job.id}"}.items():
        page.goto(url + path, wait_until="networkidle")
        page.screenshot(path=ROOT / f"docs/images/{name}.png")
