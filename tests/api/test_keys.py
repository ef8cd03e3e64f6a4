import psycopg
import pytest
from sqlalchemy import func, select

from app.api.keys import ApiKey
from app.api.routing import ROUTES
from tests.api.calls import EMAILS, client_with, error_of, key_for, welcome
from tests.support.ports import free_port

sqlite = pytest.mark.backend("sqlite")


def create(site, *arguments):
    return site.cli("api-key", "create", *arguments).stdout.strip()


def listing_with(site, key):
    return site.app.test_client().get(EMAILS, headers={"Authorization": f"Bearer {key}"})


def test_a_key_is_printed_alone_and_works_until_it_is_revoked(site):
    created = site.cli("api-key", "create", "shop")
    (key,) = created.stdout.splitlines()
    assert "never used" in site.cli("api-key", "list").stdout

    assert listing_with(site, key).status_code == 200
    assert "last used" in site.cli("api-key", "list").stdout
    assert site.cli("api-key", "revoke", "shop").exit_code == 0

    assert error_of(listing_with(site, key)) == (401, "revoked_key", None)
    assert "revoked" in site.cli("api-key", "list").stdout


@sqlite
def test_the_secret_part_of_a_key_is_neither_stored_nor_listed(site, key):
    key_id, _, secret = key.rpartition("_")
    listed = site.cli("api-key", "list").stdout

    assert key_id in listed
    assert secret not in listed + str(site.rows(select(ApiKey)))


@sqlite
def test_a_key_is_rotated_under_one_name_and_the_old_one_revoked_by_id(site):
    old, new = create(site, "shop"), create(site, "shop")
    old_id = old.rpartition("_")[0]

    ambiguous = site.cli("api-key", "revoke", "shop")
    assert ambiguous.exit_code == 1
    assert f"oldest first: {old_id}" in ambiguous.stderr
    site.cli("api-key", "revoke", old_id)

    assert [listing_with(site, key).status_code for key in (old, new)] == [401, 200]


@sqlite
def test_a_leaked_key_is_revoked_by_giving_the_key(site, key):
    revoked = site.cli("api-key", "revoke", key)

    assert key not in revoked.output
    assert listing_with(site, key).status_code == 401


@sqlite
def test_bad_names_are_refused(site):
    for arguments in (["create", " "], ["create", "x" * 65], ["create", "a\nb"], ["revoke", "no"]):
        result = site.cli("api-key", *arguments)
        assert (result.exit_code, result.stdout) == (1, "")
        assert "name" in result.stderr


def test_a_request_without_a_good_key_gets_401_and_makes_no_job(site, key):
    cases = {
        "": "missing_key",
        "Bearer": "missing_key",
        key: "missing_key",
        f"Basic {key}": "missing_key",
        f"Bearer {key}x": "invalid_key",
        "Bearer \xff\x00": "invalid_key",
        f"Bearer {create(site, 'grafana', '--scope', 'metrics')}": "wrong_scope",
    }
    for header, code in cases.items():
        reply = site.app.test_client().post(
            EMAILS, json=welcome(), headers={"Authorization": header}
        )
        assert error_of(reply) == (401, code, None)
        assert reply.headers["WWW-Authenticate"] == "Bearer"
    assert site.jobs() == []


@sqlite
def test_every_route_but_the_spec_needs_a_key(site):
    rules = [rule for rule in site.app.url_map.iter_rules() if rule.rule.startswith("/api/")]
    rules = [rule for rule in rules if not rule.rule.endswith("openapi.json")]
    assert len(rules) == len(ROUTES) > 0
    for rule in rules:
        (method,) = rule.methods - {"HEAD", "OPTIONS"}
        reply = site.app.test_client().open(rule.rule, method=method)
        assert error_of(reply) == (401, "missing_key", None)


@sqlite
def test_the_scheme_may_be_in_any_case_with_spare_spaces(site, key):
    reply = site.app.test_client().get(EMAILS, headers={"Authorization": f"bearer   {key} "})
    assert reply.status_code == 200


@sqlite
def test_each_scope_opens_its_routes_and_no_others(site):
    def opened(scope):
        client = client_with(site, create(site, scope, "--scope", scope))
        return {
            f"{route.method} {route.path.removeprefix('/api/v1')}"
            for route in ROUTES
            if client.open(route.path, method=route.method).status_code != 401
        }

    submit, send, admin, metrics = map(opened, ["submit", "send", "admin", "metrics"])

    assert submit == {"POST /emails", "POST /emails/batch"}
    assert admin - send == {
        "GET /suppressions",
        "POST /suppressions",
        "DELETE /suppressions/<path:address>",
        "POST /erasures",
    }
    assert (submit < send, len(admin), metrics) == (True, len(ROUTES), set())


@sqlite
def test_a_key_over_its_rate_gets_429_and_another_key_does_not(site, key):
    site.configure(API_RATE_LIMIT="2/hour")
    busy = client_with(site, key)

    *accepted, refused = [busy.post(EMAILS, json=welcome(f"{n}@example.com")) for n in range(3)]

    assert [reply.status_code for reply in accepted] == [202, 202]
    assert error_of(refused) == (429, "rate_limited", None)
    assert 3500 < int(refused.headers["Retry-After"]) <= 3600
    assert listing_with(site, key_for(site, "send")).status_code == 200
    assert len(site.jobs()) == 2


def test_the_use_of_a_key_is_noted_once_a_minute(site, key):
    def noted_at():
        listing_with(site, key)
        return site.rows(select(ApiKey.last_used_at))[0][0]

    first = noted_at()
    assert noted_at() == first
    site.travel(seconds=61)
    assert noted_at() > first


@pytest.mark.backend("postgresql")
def test_a_connection_that_the_server_has_just_closed_fails_no_request(site, key):
    assert [listing_with(site, key).status_code for _ in range(2)] == [200, 200]
    with site.transaction() as conn:
        pid = conn.scalar(select(func.pg_backend_pid()))

    with psycopg.connect(site.settings["DATABASE_URL"]) as other:
        other.execute("SELECT pg_terminate_backend(%s, 10000)", [pid])

    assert [listing_with(site, key).status_code for _ in range(5)] == [200] * 5


@sqlite
def test_with_redis_away_mail_is_still_accepted(site, key):
    site.configure(REDIS_URL=f"redis://127.0.0.1:{free_port()}")
    assert client_with(site, key).post(EMAILS, json=welcome()).status_code == 202
