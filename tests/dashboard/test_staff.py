import json
import re

import pytest

from app.dashboard.staff import password_matches
from app.feedback.subscriptions import remember_confirmation
from app.providers.reports import SubscriptionRequest
from tests.support.staff import PASSWORD, audit_trail, failed, form_on, text_of

SUPPORT = "support@staff.example.com"
one_database = pytest.mark.backend("sqlite")


def add(site, address="Ana@Example.com", role="support", password=PASSWORD + "\n"):
    return site.cli("staff", "add", address, "--role", role, "--password-stdin", input=password)


def accounts(site):
    listed = json.loads(site.cli("staff", "list", "--json").stdout)
    return {account["address"]: account["role"] for account in listed}


def can_log_in(site, address, password):
    with site.transaction() as conn:
        return password_matches(conn, address, password)


def test_an_account_is_added_listed_and_removed_from_the_command_line(site):
    assert add(site).stdout == "Added ana@example.com as support.\n"
    assert site.cli("staff", "list").stdout.split()[:2] == ["ana@example.com", "support"]
    assert site.cli("staff", "remove", "ANA@example.com").exit_code == 0
    assert "has no staff account" in site.cli("staff", "remove", "ana@example.com").stderr
    assert audit_trail(site) == [
        ("cli", "add_staff", "ana@example.com"),
        ("cli", "remove_staff", "ana@example.com"),
    ]


@one_database
@pytest.mark.parametrize("saved", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n"])
def test_a_password_is_the_same_however_its_file_was_saved(site, saved):
    add(site, password=saved.format(" contrase\u00f1a larga ").encode())
    assert can_log_in(site, "ana@example.com", " contrasen\u0303a larga ")


@one_database
def test_the_password_is_asked_for_twice_and_never_shown(site):
    typed = f"{PASSWORD}\n" * 2
    result = site.cli("staff", "add", "ana@example.com", "--role", "viewer", input=typed)
    assert PASSWORD not in result.output
    assert can_log_in(site, "ana@example.com", PASSWORD)


@one_database
def test_a_refused_account_names_the_cause_and_changes_nothing(site):
    add(site)
    again = add(site, role="admin", password="another password")
    assert again.exit_code == 1
    assert "already has a staff account, as support" in again.stderr
    assert "between 8 and" in add(site, "bo@example.com", password="short").stderr
    assert "has no @" in add(site, "bo").stderr
    assert accounts(site) == {"ana@example.com": "support"}
    assert can_log_in(site, "ana@example.com", PASSWORD)


def test_a_removed_account_loses_its_session_even_when_it_is_added_again(site, support):
    site.cli("staff", "remove", SUPPORT)
    assert support.get("/ops/review").status_code == 302
    add(site, SUPPORT)
    assert support.get("/ops/review").status_code == 302


@one_database
def test_a_new_role_holds_at_once_and_a_new_password_ends_the_sessions(site, support):
    site.cli("staff", "change", SUPPORT, "--role", "viewer")
    assert support.act("/ops/sending/pause", kind="*").status_code == 403
    site.cli("staff", "change", SUPPORT, "--password-stdin", input="another password")
    assert support.get("/ops/review").status_code == 302
    assert can_log_in(site, SUPPORT, "another password")


@one_database
def test_an_admin_manages_others_but_cannot_lock_themselves_out(site, admin, support):
    me = "admin@staff.example.com"
    admin.act("/ops/staff/add", email="ana@example.com", role="viewer", password=PASSWORD)
    assert admin.act("/ops/staff/add", email=SUPPORT, password=PASSWORD).status_code == 422
    admin.act("/ops/staff/change", email="ana@example.com", role="support", password="a new one!")
    admin.act("/ops/staff/remove", email=SUPPORT)
    assert "cannot remove yourself" in admin.act("/ops/staff/remove", email=me).text
    assert "your own role" in admin.act("/ops/staff/change", email=me, role="viewer").text
    assert (
        "needs the current one"
        in admin.act("/ops/staff/change", email=me, password="a new one!").text
    )
    assert accounts(site) == {me: "admin", "ana@example.com": "support"}
    assert can_log_in(site, "ana@example.com", "a new one!")
    assert support.get("/ops/review").status_code == 302
    done = [action for _, action, _ in audit_trail(site)]
    assert done == ["add_staff", "set_role", "set_password", "remove_staff"]


def test_the_audit_log_is_searched_and_stays_text(admin, support):
    support.act("/ops/suppressions/add", address="ana@example.com", note="<i>Ticket</i>")
    support.act("/ops/suppressions/add", address="bo@example.com")
    page = admin.get("/ops/audit?q=ANA@example")
    assert f"{SUPPORT} Suppress ana@example.com All mail: <i>Ticket</i>" in text_of(page)
    assert "bo@example.com" not in page.text


@one_database
def test_only_an_admin_sees_a_subscription_link_and_only_as_text(site, admin, support):
    url = "https://sns.example.com/?Action=ConfirmSubscription"
    with site.transaction() as conn:
        remember_confirmation(conn, SubscriptionRequest(topic="arn:aws:sns:mail", url=url))
    assert url not in support.get("/ops/review").text
    assert f">{url}</code>" in admin.get("/ops/review").text
    assert url not in admin.act("/ops/subscriptions/dismiss", id=1, next="/ops/review").text
    assert audit_trail(site)[0][1:] == ("dismiss_subscription", "arn:aws:sns:mail")


def test_the_audit_log_finds_what_was_done_to_a_persons_mail_by_any_door(site, smtp, admin):
    first, second = (
        failed(site, smtp, kind, "ana@xn--bcher-kva.example") for kind in ("welcome", "reset")
    )
    other = failed(site, smtp, to="bo@example.com")
    key = site.cli("api-key", "create", "shop").stdout.strip()
    for action in ("requeue", "cancel"):
        site.cli("jobs", action, first.id, other.id)
        admin.post(
            f"/api/v1/emails/{second.id}/{action}", headers={"Authorization": f"Bearer {key}"}
        )

    for typed in ("ana@bücher.example", "Ana <ANA@Bücher.example>", "bücher.example", "ana@"):
        page = text_of(admin.get("/ops/audit", query_string={"q": typed}))
        assert re.findall(r"(line|“shop”) (\w+) (job_\w+) ana@bücher.example", page) == [
            ("“shop”", "Cancel", second.id),
            ("line", "Cancel", first.id),
            ("“shop”", "Requeue", second.id),
            ("line", "Requeue", first.id),
        ]
        assert other.id not in page


def test_an_older_page_neither_restores_a_role_nor_removes_a_changed_member(site, admin):
    add(site)
    ana, page = "ana@example.com", admin.get("/ops/staff")
    site.cli("staff", "change", ana, "--role", "viewer")

    for action, fields in (("change", {"role": "support"}), ("remove", {})):
        path = f"/ops/staff/{action}"
        assert "has changed since" in admin.act(path, **form_on(page, path), **fields).text

    assert accounts(site)[ana] == "viewer"
