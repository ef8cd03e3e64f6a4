import pytest

from tests.bench.__main__ import PARTS
from tests.bench.figures import SMOKE

SAME_CODE_AS_PROVIDER = ("distant", "wide", "local")


@pytest.mark.parametrize("part", [part for part in PARTS if part not in SAME_CODE_AS_PROVIDER])
def test_each_part_of_the_benchmark_runs(part, postgres_server, redis_server, capsys):
    PARTS[part]((postgres_server, redis_server), SMOKE)

    assert "| --- |" in capsys.readouterr().out
