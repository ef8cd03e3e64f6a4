"""Kinds of mail: each is a folder with a kind.toml and versions of its templates.

A kind with no templates is rules only: ready-made mail borrows them.
"""

import re
import shutil
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import getaddresses
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator

from app.base.setting_types import split_sender
from app.content.match_rules import MatchRule

PARTS = ("subject.txt", "body.txt", "body.html")
RESERVED_NAMES = frozenset({"brand", "locale", "phrases", "unsubscribe_url"})

NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")
_NAME_RULE = "use up to 40 lowercase letters, digits and underscores, starting with a letter"
_VERSION = re.compile(r"v[1-9][0-9]{0,3}")
_LOCALE = re.compile(r"[a-z]{2,3}([-_][A-Za-z0-9]{2,4})?")
# Their mail opens an account, so they stay private under a user's own kind.toml too.
_ALWAYS_PRIVATE = ("reset", "verification", "sign_in")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Priority(IntEnum):
    CRITICAL = 0
    DEFAULT = 1
    BULK = 2


class KindError(Exception):
    """A malformed kind folder; the message names the file and the key."""


@dataclass(frozen=True)
class Kind:
    name: str
    description: str
    priority: Priority
    cooldown_seconds: int | None  # None is "once": the key is held while the job is kept.
    deadline_seconds: int
    resend_unknown: bool
    unsubscribable: bool
    private: bool  # Nobody may open the body of its ready-made mail.
    secrets: tuple[str, ...]
    version: int  # 0 when it is rules only.
    versions: Mapping[int, tuple[str, ...]]
    sender: str | None
    rules: tuple[MatchRule, ...]
    sample: Mapping[str, Any]
    sample_in: Mapping[str, Mapping[str, Any]]
    sample_secrets: Mapping[str, str]
    # Why its folder cannot be read. Its rules are then only the defaults.
    fault: str | None

    def sample_for(self, locale: str) -> dict[str, Any]:
        return {**self.sample, **self.sample_in.get(re.split("[-_]", locale.lower())[0], {})}


class _KindFile(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    description: str = ""
    version: int = Field(default=0, ge=1)
    priority: Literal["critical", "default", "bulk"] = "default"
    cooldown: int | None = None
    deadline: int = Field(default=72 * 3600, gt=0)
    unknown_outcome: Literal["review", "resend_once"] = "review"
    unsubscribable: bool = False
    private: bool = False
    secrets: list[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]] = []
    sender: str | None = None
    match: list[MatchRule] = []
    sample: dict[str, JsonValue] = {}
    sample_in: dict[str, dict[str, JsonValue]] = {}

    @field_validator("cooldown", mode="before")
    @classmethod
    def _read_cooldown(cls, value: object) -> int | None:
        return None if str(value).strip().lower() == "once" else _seconds(value)

    @field_validator("deadline", mode="before")
    @classmethod
    def _read_deadline(cls, value: object) -> int:
        return _seconds(value)

    @field_validator("secrets")
    @classmethod
    def _refuse_reserved_names(cls, names: list[str]) -> list[str]:
        if taken := RESERVED_NAMES.intersection(names):
            raise ValueError(f"the name {min(taken)!r} is reserved")
        return names

    @field_validator("sender")
    @classmethod
    def _require_one_address(cls, sender: str) -> str:
        if sender.isprintable() and len(getaddresses([sender])) == 1:
            with suppress(ValueError):
                split_sender(sender)
                return sender
        raise ValueError("give one address, in ASCII, such as 'Billing <billing@example.com>'")


def load_kinds(folders: Sequence[Path]) -> dict[str, Kind]:
    """Every kind in the folders, broken ones too. The first folder wins, file by file."""
    return {
        name: _load_kind(name, folders)
        for name in _subfolders(folders, "")
        # Any other folder may hold shared templates.
        if _find(folders, f"{name}/kind.toml") or _version_numbers(name, folders)
    }


def is_in(folders: Sequence[Path], name: str) -> bool:
    return bool(NAME.fullmatch(name) and _find(folders, f"{name}/kind.toml"))


def start_kind(name: str, source: Kind, folders: Sequence[Path]) -> Path:
    """Copy the source's current version into folders[0]: as a new kind, or as its next version."""
    if not NAME.fullmatch(name):
        raise KindError(f"{name!r} cannot name a kind: {_NAME_RULE}")
    if source.fault:
        raise KindError(source.fault)
    target = folders[0] / name
    if target.exists():
        raise KindError(f"{target} already exists; to change it, add a version folder there")
    if name != source.name and is_in(folders, name):
        raise KindError(f"{name!r} is a built-in kind; to change it, start it from {name!r}")
    version = max(source.versions, default=0) + 1 if name == source.name else 1
    settings = re.sub(
        r"""(?m)^(\s*["']?version["']?\s*=\s*)\d+""",
        rf"\g<1>{version}",
        _require(folders, f"{source.name}/kind.toml").read_text(encoding="utf-8-sig"),
        count=1,
    )
    try:
        target.mkdir(parents=True)
        for locale in source.versions.get(source.version, ()):
            (copy := target / f"v{version}" / locale).mkdir(parents=True)
            for part in PARTS:
                original = _require(folders, f"{source.name}/v{source.version}/{locale}/{part}")
                shutil.copyfile(original, copy / part)
        (target / "kind.toml").write_text(settings, encoding="utf-8")
    except OSError as error:
        # Half a kind would stop the next release.
        shutil.rmtree(target, ignore_errors=True)
        raise KindError(f"{target}: {error.strerror}") from error
    return target


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise KindError(f"{path}: {error}") from error


def _load_kind(name: str, folders: Sequence[Path]) -> Kind:
    versions = {n: _locales(name, n, folders) for n in _version_numbers(name, folders)}
    fault = None
    try:
        file = _read_kind_file(name, versions, folders)
    except KindError as error:
        # Enough of a kind to keep its requests. With no cooldown, they hold no dedupe key.
        fault = str(error)
        file = _KindFile.model_construct(version=max(versions, default=0), cooldown=0)
        versions = {n: locales or ("en",) for n, locales in versions.items()}
    version = file.version
    if not _find(folders[:1], f"{name}/kind.toml"):
        # Files laid over a version of ours, such as a language, keep it the current one.
        version = min(version, max(_version_numbers(name, folders[:1]), default=version))
    return Kind(
        name=name,
        description=file.description,
        priority=Priority[file.priority.upper()],
        cooldown_seconds=file.cooldown,
        deadline_seconds=file.deadline,
        resend_unknown=file.unknown_outcome == "resend_once",
        unsubscribable=file.unsubscribable,
        private=file.private or name in _ALWAYS_PRIVATE or fault is not None,
        secrets=tuple(file.secrets),
        version=version,
        versions=versions,
        sender=file.sender,
        rules=tuple(file.match),
        sample={key: value for key, value in file.sample.items() if key not in file.secrets},
        sample_in=file.sample_in,
        sample_secrets={key: str(file.sample[key]) for key in file.secrets if key in file.sample},
        fault=fault,
    )


def _read_kind_file(
    name: str, versions: Mapping[int, Sequence[str]], folders: Sequence[Path]
) -> _KindFile:
    path = _require(folders, f"{name}/kind.toml")
    if not NAME.fullmatch(name):
        raise KindError(f"{path}: {name!r} cannot name a kind: {_NAME_RULE}")
    settings = read_toml(path)
    if settings.keys() == {"match"} and (built_in := _find(folders[1:], f"{name}/kind.toml")):
        # Rules alone are added to a built-in kind, which keeps its other settings.
        settings |= read_toml(built_in)
    try:
        file = _KindFile.model_validate(settings)
    except ValidationError as error:
        raise KindError(f"{path}: {_describe(error)}") from error
    if versions and not file.version:
        raise KindError(f"{path}: version: name the current one, as in version = {max(versions)}")
    if file.version and file.version not in versions:
        raise KindError(f"{path}: version: there is no folder {name}/v{file.version}")
    for number, locales in versions.items():
        version = f"{name}/v{number}"
        if not locales:
            raise KindError(f"{version}: it needs a locale folder, such as {version}/en")
        for locale in locales:
            if not _LOCALE.fullmatch(locale):
                raise KindError(f"{version}/{locale}: name a locale folder like en, es or pt-BR")
            for part in PARTS:
                _require(folders, f"{version}/{locale}/{part}")
    return file


def _describe(error: ValidationError) -> str:
    described = []
    for fault in error.errors():
        path, message = fault["loc"], fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            fields = (MatchRule if path[0] == "match" else _KindFile).model_fields
            keys = ", ".join(field.alias or key for key, field in fields.items())
            message = f"unknown key (the keys are {keys})"
        elif path == ("match",):
            message = "start each rule with the line [[match]]"
        described.append(f"{'.'.join(map(str, path))}: {message}")
    return "; ".join(described)


def _seconds(duration: object) -> int:
    match = re.fullmatch(r"([0-9]+) *([smhd])", str(duration).strip().lower())
    if not match:
        raise ValueError('give a duration such as "60s", "15m", "24h" or "7d"')
    seconds = int(match[1]) * _UNIT_SECONDS[match[2]]
    if seconds > 365 * _UNIT_SECONDS["d"]:
        raise ValueError('the longest duration is "365d"')
    return seconds


def _version_numbers(name: str, folders: Sequence[Path]) -> list[int]:
    return sorted(int(v[1:]) for v in _subfolders(folders, name) if _VERSION.fullmatch(v))


def _locales(name: str, number: int, folders: Sequence[Path]) -> tuple[str, ...]:
    version = f"{name}/v{number}"
    # A user's next version of a built-in kind is all theirs, also when ours has the same number.
    is_theirs = number > 1 and _find(folders[:1], f"{name}/kind.toml")
    return tuple((is_theirs and _subfolders(folders[:1], version)) or _subfolders(folders, version))


def _subfolders(folders: Sequence[Path], relative: str) -> list[str]:
    found = {path.name for folder in folders for path in (folder / relative).glob("[!.]*/")}
    return sorted(found)


def _find(folders: Sequence[Path], relative: str) -> Path | None:
    return next((path for folder in folders if (path := folder / relative).is_file()), None)


def _require(folders: Sequence[Path], relative: str) -> Path:
    if path := _find(folders, relative):
        return path
    raise KindError(f"{relative} is missing (looked in {', '.join(map(str, folders))})")
