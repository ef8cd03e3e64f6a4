from prometheus_client.parser import text_string_to_metric_families

from app.api.keys import create_key
from tests.api.calls import error_of


def test_metrics_are_served_to_a_metrics_key_and_to_nobody_else(site, api):
    with site.transaction() as conn:
        key = create_key(conn, "prometheus", "metrics")
    site.send()

    reply = api.get("/metrics", headers={"Authorization": f"Bearer {key}"})

    assert reply.content_type.startswith("text/plain; version=0.0.4")
    families = text_string_to_metric_families(reply.text)
    assert any(family.name.startswith("acuse_") and family.samples for family in families)
    assert error_of(api.get("/metrics")) == (401, "wrong_scope", None)
    assert error_of(site.app.test_client().get("/metrics")) == (401, "missing_key", None)
