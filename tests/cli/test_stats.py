import json

import pytest

from app.dispatch import heartbeats
from tests.monitoring.past import worked_history

pytestmark = pytest.mark.backend("sqlite")


def test_stats_prints_the_last_day_in_all_and_by_kind(site):
    worked_history(site)

    lines = [" ".join(line.split()) for line in site.cli("stats").output.splitlines()]

    assert lines[0] == "Last 24 hours all marketing payment_notice reset verification welcome"
    assert "Retry rate 42.9% 0% – – 50% 50%" in lines
    assert "Backlog, bulk 1 (oldest: 3 d)" in lines
    assert lines[-2].startswith("Alert No worker is running.")


def test_stats_on_an_empty_site_is_valid_json_with_nulls(site):
    report = json.loads(site.cli("stats", "--json", "--window", "7D").output)

    assert (report["window"], report["retry_rate"], report["kinds"]) == ("7d", None, {})
    assert report["queue_time"] == {"count": 0, "p50": None, "p95": None, "exact": True}


def test_an_unknown_window_is_refused_with_the_choices(site):
    result = site.cli("stats", "--window", "week")

    assert result.exit_code == 2
    assert "'1h', '24h', '7d', '30d'" in result.output


def test_stats_lists_a_live_worker(site):
    with site.transaction() as conn:
        heartbeats.beat(conn, "one", threads=2, in_hand=1, reaches_redis=True)

    (worker,) = json.loads(site.cli("stats", "--json").output)["workers"]

    assert (worker["name"], worker["threads"], worker["in_hand"]) == ("one", 2, 1)
