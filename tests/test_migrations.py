import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, text

from app.base.tables import Base


def test_the_migrated_schema_equals_the_declared_one(site):
    with site.transaction() as conn:
        # The index of tags exists on PostgreSQL alone, so no model can declare it.
        declarable = {"include_name": lambda name, *_: name != "ix_jobs_tags"}
        migrated = MigrationContext.configure(conn, opts=declarable)
        assert compare_metadata(migrated, Base.metadata) == []


def test_upgrading_again_keeps_the_data(site):
    job = site.send()

    result = site.cli("db", "upgrade")

    assert (result.exit_code, result.output) == (0, "The database is up to date.\n")
    assert site.job(job).status == "pending"


VERSIONS = "CREATE TABLE alembic_version AS SELECT"


@pytest.mark.parametrize(
    "made_by_the_other",
    [
        ["CREATE TABLE auth_user (id int)"],
        ["CREATE TABLE users (id int)", f"{VERSIONS} '3f1c9a7be204' AS version_num"],
        ["CREATE TABLE jobs (id int)", f"{VERSIONS} '0003' AS version_num"],
        [f"{VERSIONS} '3f1c9a7be204' AS version_num"],
    ],
    ids=["Django", "Flask-Migrate", "revisions named as ours", "tables in another schema"],
)
def test_another_apps_database_is_refused_in_a_sentence_and_left_alone(
    site, empty_database_url, made_by_the_other
):
    site.configure(DATABASE_URL=empty_database_url)
    with site.transaction() as conn:
        for statement in made_by_the_other:
            conn.execute(text(statement))

    result = site.cli("db", "upgrade")

    (sentence,) = result.output.splitlines()
    assert result.exit_code == 1
    assert sentence.startswith("Error: This database is another app's (it has ")
    assert len(inspect(site.engine).get_table_names()) == len(made_by_the_other)


def test_tables_added_beside_ours_are_no_obstacle(site):
    with site.transaction() as conn:
        conn.execute(text("CREATE TABLE orders (id int)"))

    assert site.cli("db", "upgrade").exit_code == 0


def test_a_newer_versions_database_is_refused_in_a_sentence(site):
    with site.transaction() as conn:
        conn.execute(text("UPDATE alembic_version SET version_num = '9999'"))

    result = site.cli("db", "upgrade")

    assert result.exit_code == 1
    assert "A newer version of Acuse has upgraded this database (to 9999)" in result.output


def test_a_command_that_breaks_a_foreign_key_does_not_blame_the_connection(site):
    assert site.cli("pause").exit_code == 0
    with site.transaction() as conn:
        conn.execute(text("CREATE TABLE notes (kind text REFERENCES pauses (kind))"))
        conn.execute(text("INSERT INTO notes SELECT kind FROM pauses"))

    resume = site.start("acuse", "resume")

    assert resume.wait() == 1
    assert "such as a foreign key, and was undone" in resume.output
    assert "DATABASE_URL" not in resume.output


def test_a_package_that_is_not_there_is_named(site):
    upgrade = site.start("acuse", "db", "upgrade", APP_PACKAGE="shopp")

    assert upgrade.wait() == 1
    assert "APP_PACKAGE: No module named 'shopp'" in upgrade.output
