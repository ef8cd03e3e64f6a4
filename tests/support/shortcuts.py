"""Work that every test would repeat is done once. Each result stays the real one.

These apply inside pytest's process only: a process that a test starts has none of them.
"""

import functools
import gc
import hashlib
import sqlite3

import jinja2
import pytest
import werkzeug.routing
import werkzeug.security
from sqlalchemy import Engine, event


@pytest.fixture(scope="session", autouse=True)
def shortcuts():
    with pytest.MonkeyPatch.context() as patch:
        # With one salt, each password costs its 100 ms once.
        patch.setattr(werkzeug.security, "gen_salt", lambda length: "s" * length)
        patch.setattr(hashlib, "scrypt", functools.cache(hashlib.scrypt))
        for step in ("parse", "compile"):
            real = getattr(jinja2.Environment, step)
            patch.setattr(jinja2.Environment, step, _once_for_each_source(real))
        rule = werkzeug.routing.Rule
        patch.setattr(rule, "_compile_builder", _compiled_when_used(rule._compile_builder))
        event.listen(Engine, "engine_connect", _SharedStatements().lend_to)
        event.listen(Engine, "connect", _skip_fsync)
        # Full collections would walk every imported module and collected test.
        gc.freeze()
        yield


def _once_for_each_source(step):
    done = {}

    def once(environment, source, *arguments, **options):
        if not isinstance(source, str) or options:
            return step(environment, source, *arguments, **options)
        # A filter on a constant runs at compile time, in the environment's language.
        dialect = (*environment.extensions, *environment.filters, environment.globals.get("locale"))
        key = (type(environment), dialect, source, arguments)
        if key not in done:
            done[key] = step(environment, source, *arguments)
        return done[key]

    return once


def _compiled_when_used(compile_builder):
    """Compiling a URL builder for each route is two thirds of `create_app`."""

    def postpone(rule, *arguments):
        builder = functools.cache(lambda: compile_builder(rule, *arguments))
        return lambda *values, **named: builder()(*values, **named)

    return postpone


class _SharedStatements:
    """SQLAlchemy compiles each statement again for each engine, and each test has a new one."""

    def __init__(self):
        self._compiled = {}

    def lend_to(self, connection):
        connection.execution_options(compiled_cache=self)

    def get(self, key):
        return self._compiled.get((key[0].name, *key[1:]))

    def __setitem__(self, key, statement):
        self._compiled[key[0].name, *key[1:]] = statement


def _skip_fsync(driver, _record):
    if isinstance(driver, sqlite3.Connection):
        driver.execute("PRAGMA synchronous=OFF")
