"""Acuse beside another Flask app, and jobs that nobody commits."""

import json

import pytest
from flask import Flask
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy.exc import IntegrityError

from app import send_email
from app.dispatch.models import Pause
from app.runtime.database import database


@pytest.fixture
def taken_back(site, capsys):
    site.configure(LOG_FORMAT="json")

    def taken_back():
        lines = map(json.loads, capsys.readouterr().err.splitlines())
        return {
            line["job_id"]: line["level"] for line in lines if line["event"] == "never_committed"
        }

    return taken_back


def test_a_job_that_only_another_app_commits_is_logged_as_an_error(site, taken_back):
    shop = Flask("shop")
    shop.config["SQLALCHEMY_DATABASE_URI"] = "sqlite://"
    shop_database = SQLAlchemy(shop)

    @shop.post("/signup")
    def sign_up():
        with site.app.app_context():
            job = send_email("welcome", "ana@example.com")
        shop_database.session.commit()
        return job.id

    job_id = shop.test_client().post("/signup").text

    assert (taken_back(), site.jobs()) == ({job_id: "error"}, [])


def test_in_another_apps_context_send_email_says_what_to_use():
    with (
        Flask("shop").test_request_context(),
        pytest.raises(RuntimeError, match="use the HTTP API"),
    ):
        send_email("welcome", "ana@example.com")


def test_exactly_the_jobs_that_were_rolled_back_are_taken_back(site, taken_back):
    with site.app.app_context():
        session = database.session
        kept = send_email("welcome", "kept@example.com")
        savepoint = session.begin_nested()
        with session.begin_nested():
            inner = send_email("welcome", "inner@example.com")
        savepoint.rollback()
        session.commit()
        assert send_email("welcome", "kept@example.com").duplicate
        with session.begin_nested():
            outer = send_email("welcome", "outer@example.com")
        session.rollback()

    assert taken_back() == {inner.id: "warning", outer.id: "warning"}
    assert [job.id for job in site.jobs()] == [kept.id]


def test_a_commit_that_fails_on_the_callers_own_rows_takes_the_job_back(site, taken_back):
    with site.app.app_context():
        job = send_email("welcome", "ana@example.com")
        database.session.add(Pause(kind="a row with no actor"))
        with pytest.raises(IntegrityError):
            database.session.commit()

    assert (taken_back(), site.jobs()) == ({job.id: "warning"}, [])
