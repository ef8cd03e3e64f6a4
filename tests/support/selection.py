"""Which tests run: the quick suite, everything with `--all`, or what the command line names."""

from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
SLOW_PATHS = {
    TESTS / name for name in ("faults", "browser", "clients", "bench", "test_packaging.py")
}
SLOW_FIXTURES = {"browser", "dovecot", "postgres_server"}


def pytest_addoption(parser):
    parser.addoption(
        "--all",
        action="store_true",
        help="add PostgreSQL, faults, the browser, other clients, the benchmark and packaging",
    )


@pytest.hookimpl(optionalhook=True, wrapper=True)
def pytest_xdist_auto_num_workers(config):
    # Fault tests spend half their time waiting for a lease or a timeout.
    return (yield) + 2 * config.option.all


def pytest_ignore_collect(collection_path, config):
    is_quick = not (config.option.all or config.option.file_or_dir)
    return (is_quick and collection_path in SLOW_PATHS) or None


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", _backends(metafunc.definition))


def pytest_collection_modifyitems(config, items):
    left_out = {item for item in items if not _is_wanted(item, config.option)}
    if left_out:
        config.hook.pytest_deselected(items=[*left_out])
        items[:] = [item for item in items if item not in left_out]


def _backends(test):
    only = test.get_closest_marker("backend")
    return only.args if only else ("sqlite", "postgresql")


def _is_wanted(item, option):
    if option.all:
        return True
    on_postgres = "backend" in item.fixturenames and item.callspec.params["backend"] == "postgresql"
    if not option.file_or_dir:
        return not on_postgres and SLOW_FIXTURES.isdisjoint(item.fixturenames)
    is_repeat = on_postgres and "sqlite" in _backends(item)
    return not is_repeat or any(
        "postgresql" in word for word in [option.keyword, *option.file_or_dir]
    )
