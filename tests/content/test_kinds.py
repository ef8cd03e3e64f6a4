import re
from pathlib import Path

import pytest

from app.content.kinds import PARTS, KindError, Priority, load_kinds, start_kind

BUILT_IN = Path(__file__).parents[2] / "templates" / "emails"
HOUR = 3600


def write_kind(folder, settings="version = 1", name="shipped", version=1, locale="en"):
    parts = folder / name / f"v{version}" / locale
    parts.mkdir(parents=True)
    for part in PARTS:
        (parts / part).write_text("Shipped")
    (folder / name / "kind.toml").write_bytes(settings.encode())


def fault_in(folder):
    (broken,) = (kind for kind in load_kinds([folder, BUILT_IN]).values() if kind.fault)
    return broken.fault


def test_the_built_in_kinds_have_their_documented_policies():
    policies = {
        name: (k.priority, k.cooldown_seconds, k.deadline_seconds, k.resend_unknown, k.secrets)
        for name, k in load_kinds([BUILT_IN]).items()
    }
    assert policies == {
        "verification": (Priority.CRITICAL, 60, 24 * HOUR, True, ("link",)),
        "reset": (Priority.CRITICAL, 60, HOUR, True, ("link",)),
        "account_exists": (Priority.CRITICAL, 60, 24 * HOUR, False, ()),
        "welcome": (Priority.DEFAULT, None, 72 * HOUR, False, ()),
        "payment_notice": (Priority.DEFAULT, None, 72 * HOUR, False, ()),
        "marketing": (Priority.BULK, None, 72 * HOUR, False, ()),
        "message": (Priority.DEFAULT, None, 72 * HOUR, False, ()),
        "sign_in": (Priority.CRITICAL, 60, HOUR, True, ()),
        "newsletter": (Priority.BULK, None, 72 * HOUR, False, ()),
    }


def test_every_built_in_kind_is_bilingual_and_only_marketing_is_unsubscribable():
    kinds = load_kinds([BUILT_IN]).values()
    assert {kind.versions[kind.version] for kind in kinds if kind.version} == {("en", "es")}
    assert [kind.name for kind in kinds if kind.unsubscribable] == ["marketing"]


def test_a_version_is_all_that_a_kind_must_state(tmp_path):
    write_kind(tmp_path)
    kind = load_kinds([tmp_path])["shipped"]
    assert (kind.priority, kind.cooldown_seconds, kind.deadline_seconds, kind.resend_unknown) == (
        Priority.DEFAULT,
        None,
        72 * HOUR,
        False,
    )


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("0s", 0), ("60 s", 60), ("15m", 900), ("24H", 24 * HOUR), ("2d", 48 * HOUR), ("Once", None)],
)
def test_durations_are_read_as_people_write_them(tmp_path, written, seconds):
    write_kind(tmp_path, f'version = 1\ncooldown = "{written}"')
    assert load_kinds([tmp_path])["shipped"].cooldown_seconds == seconds


def test_a_file_saved_with_a_bom_and_crlf_is_read(tmp_path):
    write_kind(tmp_path, '\ufeffversion = 1\r\nsender = "Envíos <envios@example.com>"\r\n')
    assert load_kinds([tmp_path])["shipped"].sender == "Envíos <envios@example.com>"


def test_a_sample_of_a_secret_is_kept_apart_from_the_variables(tmp_path):
    write_kind(tmp_path, 'version = 1\nsecrets = ["code"]\n[sample]\ncode = 123456\ncity = "Lima"')
    kind = load_kinds([tmp_path])["shipped"]
    assert (kind.sample, kind.sample_secrets) == ({"city": "Lima"}, {"code": "123456"})


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('priorty = "bulk"', "priorty: unknown key"),
        ('priority = "urgent"', "priority: .*'critical'"),
        ("cooldown = 60", "cooldown: give a duration"),
        ('deadline = "once"', "deadline: give a duration"),
        ('deadline = "0s"', "deadline: .*greater than 0"),
        ('deadline = "9999d"', "deadline: the longest"),
        ('unsubscribable = "yes"', "unsubscribable: "),
        ('secrets = "link"', "secrets: "),
        ('secrets = ["brand"]', "secrets: .*reserved"),
        ('sender = "Billing"', "sender: give one address"),
        ('sender = "a@example.com, B <b@example.com>"', "sender: give one address"),
        ('sender = "Bill\\u2028ing <b@example.com>"', "sender: give one address"),
        ('sender = "billing@example.com (Billing)"', "sender: give one address"),
        ('sender = "Pagos <pagos@señor.example>"', "sender: give one address, in ASCII"),
        ('sender = "a@example.com, b@example.com"', "sender: give one address"),
        ('sender = "a@example.com\\nBcc: b"', "sender: give one address"),
        ("[sample]\nday = 2030-01-01", "sample.day"),
        ("priority = bulk", ".*line 2"),
    ],
)
def test_a_malformed_setting_is_refused_by_file_and_key(tmp_path, line, complaint):
    write_kind(tmp_path, f"version = 1\n{line}")
    assert re.search(f"shipped/kind.toml: {complaint}", fault_in(tmp_path))


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"settings": "version = 2"}, "version: there is no folder shipped/v2"),
        ({"settings": ""}, "version: name the current one"),
        ({"name": "Order-Shipped"}, "cannot name a kind"),
        ({"locale": "english"}, "shipped/v1/english"),
    ],
)
def test_a_malformed_folder_is_refused(tmp_path, fault, complaint):
    write_kind(tmp_path, **fault)
    assert complaint in fault_in(tmp_path)


@pytest.mark.parametrize("file", ["kind.toml", *(f"v1/en/{part}" for part in PARTS)])
def test_a_missing_file_is_named(tmp_path, file):
    write_kind(tmp_path)
    (tmp_path / "shipped" / file).unlink()
    assert f"shipped/{file} is missing" in fault_in(tmp_path)


def test_other_files_and_folders_are_not_taken_for_kinds(tmp_path):
    write_kind(tmp_path)
    (tmp_path / "partials").mkdir()
    (tmp_path / "shipped" / "v1" / "notes.md").touch()
    (tmp_path / "shipped" / "v1" / ".idea").mkdir()
    assert {name: kind.versions for name, kind in load_kinds([tmp_path]).items()} == {
        "shipped": {1: ("en",)}
    }


def test_overriding_a_built_in_kind_keeps_its_earlier_versions(tmp_path):
    write_kind(tmp_path, 'version = 2\npriority = "bulk"', "welcome", version=2, locale="fr")
    welcome = load_kinds([tmp_path, BUILT_IN])["welcome"]
    assert (welcome.version, welcome.priority) == (2, Priority.BULK)
    assert welcome.versions == {1: ("en", "es"), 2: ("fr",)}


def test_a_new_kind_starts_as_v1_of_its_sources_current_version(tmp_path):
    folders = [tmp_path / "not" / "yet", tmp_path / "theirs"]
    write_kind(folders[1], version=1)
    write_kind(folders[1], "# Ours\nversion = 3\n[sample]\nversion = 7", version=3, locale="es")
    created = start_kind("returned", load_kinds(folders)["shipped"], folders)
    kind = load_kinds(folders)["returned"]
    assert created == folders[0] / "returned"
    assert (kind.version, kind.versions, kind.sample) == (1, {1: ("es",)}, {"version": 7})
    assert (created / "kind.toml").read_text().startswith("# Ours")


def test_starting_a_built_in_kind_from_itself_begins_its_next_version(tmp_path):
    folders = [tmp_path, BUILT_IN]
    start_kind("reset", load_kinds(folders)["reset"], folders)
    reset = load_kinds(folders)["reset"]
    assert (reset.version, list(reset.versions), reset.secrets) == (3, [1, 2, 3], ("link",))


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("Refund", "cannot name"),
        ("a/b", "cannot name"),
        ("refund\n", "cannot name"),
        ("r" * 41, "cannot name"),
        ("shipped", "already exists"),
        ("reset", "built-in"),
    ],
)
def test_a_bad_or_taken_name_starts_nothing(tmp_path, name, complaint):
    write_kind(tmp_path)
    folders = [tmp_path, BUILT_IN]
    before = set(tmp_path.rglob("*"))
    with pytest.raises(KindError, match=complaint):
        start_kind(name, load_kinds(folders)["welcome"], folders)
    assert set(tmp_path.rglob("*")) == before


def test_a_kind_with_no_templates_is_rules_only_and_can_be_copied(tmp_path):
    folders = [tmp_path, BUILT_IN]
    start_kind("receipt", load_kinds(folders)["message"], folders)
    receipt = load_kinds(folders)["receipt"]
    assert (receipt.version, receipt.versions, receipt.private) == (0, {}, False)


def test_a_users_own_kind_called_message_keeps_its_templates(tmp_path):
    write_kind(tmp_path, name="message")
    message = load_kinds([tmp_path, BUILT_IN])["message"]
    assert (message.version, message.versions) == (1, {1: ("en",)})


def test_account_links_are_private_whatever_their_kind_toml_says(tmp_path):
    write_kind(tmp_path, name="reset")
    write_kind(tmp_path, "version = 1\nprivate = true")
    private = [name for name, kind in load_kinds([tmp_path, BUILT_IN]).items() if kind.private]
    assert private == ["reset", "shipped", "sign_in", "verification"]


def test_a_language_laid_over_a_built_in_version_keeps_that_version_current(tmp_path):
    write_kind(tmp_path, name="reset", locale="fr")
    (tmp_path / "reset/kind.toml").unlink()
    reset = load_kinds([tmp_path, BUILT_IN])["reset"]
    assert (reset.version, reset.versions[1]) == (1, ("en", "es", "fr"))


def test_a_users_own_v2_gains_no_language_from_our_v2(tmp_path):
    write_kind(tmp_path, "version = 2", "reset", version=2, locale="fr")
    assert load_kinds([tmp_path, BUILT_IN])["reset"].versions == {1: ("en", "es"), 2: ("fr",)}
