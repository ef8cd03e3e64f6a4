"""What the layout is given: the sender's brand, and a language's words and direction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from app.base.languages import N_, catalogue, known_language
from app.base.settings import Settings
from app.content.colours import plain_on
from app.content.kinds import KindError, read_toml

PHRASES = {
    "hello": N_("Hello,"),
    "hello_name": N_("Hello {name},"),
    "copy_link": N_("If the button doesn’t work, copy this link into your browser:"),
    "questions": N_("Questions? Reply to this email, or write to"),
    "unsubscribe_question": N_("Don’t want emails like this one?"),
    "unsubscribe": N_("Unsubscribe"),
}

OwnPhrases = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Brand:
    product_name: str
    base_url: str
    logo_url: str | None
    color: str
    reply_to: str | None
    accounts_enabled: bool

    @classmethod
    def of(cls, settings: Settings) -> "Brand":
        return cls(
            product_name=settings.product_name,
            base_url=settings.base_url,
            logo_url=settings.logo_url,
            color=settings.brand_color,
            reply_to=settings.mail_reply_to,
            accounts_enabled=settings.accounts_enabled,
        )

    @cached_property
    def reply_address(self) -> str:
        """`reply_to` without its display name."""
        return (self.reply_to or "").rpartition("<")[2].strip("> ")

    @cached_property
    def text_color(self) -> str:
        return plain_on(self.color)


def tag_of(locale: str) -> str:
    return locale.strip().lower().replace("_", "-")


def language_of(locale: str) -> str:
    return tag_of(locale).partition("-")[0]


def load_phrases(folders: Sequence[Path]) -> OwnPhrases:
    """A user's `phrases.toml`, by locale."""
    phrases: dict[str, dict[str, str]] = {}
    for path in (folder / "phrases.toml" for folder in reversed(folders)):
        for locale, table in (read_toml(path) if path.is_file() else {}).items():
            if not isinstance(table, dict):
                raise KindError(f"{path}: {locale}: put each phrase under a locale, such as [en]")
            phrases.setdefault(tag_of(locale), {}).update(table)
    return phrases


def phrases_for(locale: str, own: OwnPhrases) -> dict[str, str]:
    """Each phrase from the nearest of locale, language and English; the user's before ours."""
    phrases = {**PHRASES, **own.get("en", {})}
    if (code := known_language(locale)) not in (None, "en"):
        for_mail = catalogue(code, "messages.po")
        phrases |= {key: for_mail.gettext(text) for key, text in PHRASES.items()}
    return {**phrases, **own.get(language_of(locale), {}), **own.get(tag_of(locale), {})}
