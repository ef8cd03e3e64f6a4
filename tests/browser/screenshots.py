"""Makes the README's images from a made-up day: `pytest tests/browser/screenshots.py -k sqlite`."""

import random
from math import cos, pi

from app.dispatch import heartbeats
from tests.dashboard.support.pages import change
from tests.monitoring.past import DAY, HOUR, PRIORITIES, Past
from tests.support.processes import ROOT
from tests.support.staff import log_in

# A shop's mail: the first three kinds are guessed, and its rules name the others.
KINDS = {"sign_in": 0, "reset": 0, "newsletter": 2, "order_shipped": 1, "invoice": 1}
SHIPPED = '[[match]]\nsubject = "Your order * has shipped"\ntrigger = "order.shipped"\n'


def made_up_day(site):
    past, dice = Past(site), random.Random(1)
    for number in range(7000):
        ago, kind = dice.uniform(60, DAY), dice.choice([*KINDS])
        if dice.random() > 0.6 + 0.4 * cos(2 * pi * (ago - 15 * HOUR) / DAY):
            continue
        name, waited = f"user{number}", dice.lognormvariate(-2.8, 1)
        source = "campaigns" if kind == "newsletter" else "shop"
        if number % 700 == 0:
            past.job(name, kind, ago + HOUR, waited=waited, failed=HOUR, attempts=12, source=source)
            continue
        attempts, user_id = 1 + (dice.random() < 0.03), None if number % 20 == 0 else "7"
        facts = {"attempts": attempts, "user_id": user_id, "source": source}
        sent = waited + dice.uniform(0.1, 0.3) + 30 * (attempts - 1)
        past.job(name, kind, ago, waited=waited, sent=sent, **facts)
        if number % 30 == 0:
            past.skipped(name, kind, ago, 1)
    past.write()


def test_make_the_images(site, smtp, open_page, monkeypatch, tmp_path):
    for kind, priority in KINDS.items():
        monkeypatch.setitem(PRIORITIES, kind, priority)
    (tmp_path / "order_shipped").mkdir()
    (tmp_path / "order_shipped/kind.toml").write_text(SHIPPED)
    site.configure(EMAIL_TEMPLATES_DIR=str(tmp_path))
    mail = {"subject": "Your order 4821 has shipped", "text": "It is on its way.", "user_id": "731"}
    headers = {"Content-Language": "en-GB", "X-Request-ID": "7f3a9c0e-52b1"}
    job = site.send(None, "Ana García <ana@example.com>", headers=headers, **mail)
    change(site, job, source="shop")
    smtp.on("rcpt", "452 4.2.2 Mailbox full")
    site.deliver()
    site.travel(minutes=2)
    site.deliver()
    made_up_day(site)
    with site.transaction() as conn:
        for name in ("worker.1", "worker.2"):
            heartbeats.beat(conn, name, threads=8, in_hand=0, reaches_redis=True)

    url, page = site.serve(), log_in(open_page(), site, address="admin@example.com")
    page.set_viewport_size({"width": 1200, "height": 800})
    for name, path in {"overview": "/ops/", "job": f"/ops/jobs/{job.id}"}.items():
        page.goto(url + path, wait_until="networkidle")
        page.screenshot(path=ROOT / f"docs/images/{name}.png", full_page=True)
