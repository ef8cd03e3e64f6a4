from tests.api.calls import KINDS, error_of


def test_each_kind_is_listed_with_its_rules(api):
    kinds = {kind["name"]: kind for kind in api.get(KINDS).json["kinds"]}

    reset = kinds["reset"]
    assert (reset["priority"], reset["secrets"], reset["private"]) == ("critical", ["link"], True)
    assert (reset["locales"], reset["cooldown_seconds"]) == (["en", "es"], 60)
    assert (kinds["message"]["version"], kinds["message"]["locales"]) == (0, [])


def test_a_preview_renders_the_callers_variables_as_written_and_queues_nothing(site, api):
    body = '{"locale": "es-MX", "variables": {"amount": 19.90, "invoice": "<b>7</b>"}}'

    mail = api.post(f"{KINDS}/payment_notice/preview", data=body, mimetype="application/json").json

    assert (mail["locale"], "19.90" in mail["text"], site.jobs()) == ("es", True, [])
    assert "&lt;b&gt;7" in mail["html"]


def test_without_variables_a_preview_takes_the_sample(api):
    (kind,) = [kind for kind in api.get(KINDS).json["kinds"] if kind["name"] == "payment_notice"]
    mail = api.post(f"{KINDS}/payment_notice/preview", json={}).json
    assert str(kind["sample"]["invoice"]) in mail["text"]


def test_what_cannot_be_previewed_is_named(api):
    for kind, variables, refusal in [
        ("nope", {}, (404, "unknown_kind", None)),
        ("%00", {}, (404, "unknown_kind", None)),
        ("message", {}, (422, "render_error", "variables")),
        ("payment_notice", {"amount": "1"}, (422, "bad_variable", "variables.invoice")),
        ("welcome", {"name": "x" * 100_000}, (413, "too_large", "variables")),
    ]:
        assert (
            error_of(api.post(f"{KINDS}/{kind}/preview", json={"variables": variables})) == refusal
        )
