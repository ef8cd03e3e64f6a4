import pytest

from app.runtime.installation import runtime
from tests.support.staff import audit_trail, staff_client, text_of

pytestmark = pytest.mark.backend("sqlite")


@pytest.fixture
def own_kind(site, tmp_path):
    """The kind `receipt`, whose second version needs a value that has no sample."""
    folder = tmp_path / "kinds" / "receipt"
    for version, body in (("v1", "Hi {{ name }}"), ("v2", "You owe {{ total }}")):
        (folder / version / "en").mkdir(parents=True)
        for part in ("subject.txt", "body.txt", "body.html"):
            (folder / version / "en" / part).write_text(body)
    (folder / "kind.toml").write_text('version = 2\n[sample]\nname = "<b>Ana</b>"')
    return staff_client(site.configure(EMAIL_TEMPLATES_DIR=folder.parent), "support")


def test_every_kind_and_language_is_listed_and_previewed_in_a_sandbox(site, viewer):
    index = viewer.get("/ops/templates").text
    for kind in runtime(site.app).outbox.renderer.kinds.values():
        for locale in kind.versions.get(kind.version, ()):
            query = f"version={kind.version}&amp;locale={locale}"
            assert f"/ops/templates/{kind.name}?{query}" in index
            preview = viewer.get(f"/ops/templates/{kind.name}/preview?locale={locale}")
            assert f'lang="{locale}"' in preview.text
            policy = preview.headers["Content-Security-Policy"].split("; ")
            assert {"sandbox", "default-src 'none'", "frame-ancestors 'self'"} <= set(policy)


def test_an_older_version_is_previewed_and_its_subject_stays_text(own_kind):
    page = own_kind.get("/ops/templates/receipt?version=1")
    assert "<strong>Hi &lt;b&gt;Ana&lt;/b&gt;</strong>" in page.text
    assert "Only the current version" in page.text
    assert own_kind.get("/ops/templates/receipt?version=3").status_code == 404


def test_a_missing_sample_is_named(site, own_kind):
    assert "total" in text_of(own_kind.get("/ops/templates/receipt"))
    assert "There is no preview" in own_kind.get("/ops/templates/receipt/preview").text
    refused = own_kind.act("/ops/templates/receipt/test", to="me@example.com")
    assert refused.status_code == 422
    assert "variables.total" in refused.text
    assert site.jobs() == []


def test_a_test_goes_through_the_queue_once_for_each_showing_of_the_form(site, smtp, support):
    for once in ("first", "first", "second"):
        support.act("/ops/templates/reset/test", to="Me@example.com", locale="es", once=once)
        site.deliver()
    jobs = [(job.recipient, job.locale, job.status) for job in site.jobs()]
    assert jobs == [("me@example.com", "es", "sent")] * 2
    assert [action for _, action, _ in audit_trail(site)] == ["test_send"] * 2


def test_a_sample_is_in_the_language_of_its_mail(site, support):
    assert "Tres novedades" in support.get("/ops/templates/marketing?locale=es").text
    assert "Three things" in support.get("/ops/templates/marketing?locale=en").text
    support.act("/ops/templates/marketing/test", to="me@example.com", locale="es")
    assert site.jobs()[0].subject == "Tres novedades de este mes"


def test_the_address_of_a_test_is_kept_for_the_next(support):
    support.act("/ops/templates/reset/test", to="me@example.com")
    assert 'name="to" value="me@example.com"' in support.get("/ops/templates/welcome").text


def test_a_test_from_a_page_that_showed_another_version_is_refused(site, own_kind):
    page = own_kind.act("/ops/templates/receipt/test?version=1", to="me@example.com")
    assert "only the current version" in page.text
    assert site.jobs() == []


def test_a_test_to_a_suppressed_address_says_that_it_will_not_leave(support):
    support.act("/ops/suppressions/add", address="me@example.com")
    assert "cancelled at once" in support.act("/ops/templates/reset/test", to="me@example.com").text


def test_a_kind_that_is_rules_only_is_listed_with_nothing_to_preview(site, viewer):
    index = viewer.get("/ops/templates").text
    assert "No templates" in index
    assert "/ops/templates/message" not in index
    assert "only rules" in viewer.get("/ops/templates/message").text
    assert "Mail that an app wrote" in site.cli("kinds", "list").stdout
