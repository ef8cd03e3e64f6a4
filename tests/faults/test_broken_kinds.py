from tests.support.waiting import wait_for


def test_a_worker_starts_beside_a_broken_kind_and_follows_its_mend(site, smtp):
    site.configure(EMAIL_TEMPLATES_DIR=site.folder / "emails")
    assert site.start("acuse", "kinds", "new", "hello", SECRET_KEY="").wait() == 0
    rules = site.folder / "emails/hello/kind.toml"
    sound = rules.read_text()
    rules.write_text(sound.replace('"', "”"))
    site.start_worker()

    kept = site.send("hello", "leo@example.com")
    site.wait_for_job(site.send("reset"), status="sent")
    site.wait_for_job(kept, reason="render_error")

    rules.write_text(sound)
    assert site.cli("jobs", "requeue", kept.id).exit_code == 0
    site.wait_for_job(kept, status="sent")

    assert site.start("acuse", "kinds", "new", "later").wait() == 0
    site.send("later")
    wait_for(lambda: len(smtp.received) == 3, 30, "mail of a kind that is newer than the worker")
