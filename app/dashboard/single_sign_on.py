"""Staff login by OpenID Connect. The provider says who someone is; the staff list lets them in."""

from contextlib import suppress
from functools import cache
from typing import Any

import structlog
from werkzeug import Response

from app.addresses.normal_form import BadAddress, display, normalise
from app.base.settings import Settings
from app.web.languages import gettext

log = structlog.get_logger()


class SignOnFailed(Exception):
    """The message is a sentence for the person. `address` is who the provider said they are."""

    def __init__(self, message: str, address: str | None = None) -> None:
        super().__init__(message)
        self.address = address


def go_to_provider(settings: Settings) -> Response:
    try:
        response: Response = _client(settings).authorize_redirect(callback_url(settings))
    except (OSError, ValueError, RuntimeError) as error:
        raise _did_not_work(error) from None
    return response


def callback_url(settings: Settings) -> str:
    return f"{settings.base_url}/ops/login/callback"


def verified_address(settings: Settings) -> str:
    """Of the person who has come back. Authlib checks state, nonce, signature and audience."""
    from authlib.common.errors import AuthlibBaseError

    try:
        claims = _client(settings).authorize_access_token()["userinfo"]
        if _proof_in(claims) is None:
            # Some providers keep their ID tokens small.
            claims = _client(settings).userinfo()
    except (AuthlibBaseError, OSError, ValueError, KeyError) as error:
        raise _did_not_work(error) from None
    given = str(claims.get("email", ""))
    with suppress(BadAddress):
        address = normalise(given)
        # The normaliser mends what people paste, which could make another's address a member's.
        if given.partition("@")[0].isascii() and given.lower() in (address, display(address)):
            # Amazon Cognito sends it as text, and Entra at times.
            if str(_proof_in(claims)).lower() in ("true", "1"):
                return address
            log.warning("sign_on_unverified", needs="a true email_verified or, in Entra, xms_edov")
            why = gettext("Your sign-on provider has not verified %(address)s.", address=address)
            raise SignOnFailed(why, address)
    raise SignOnFailed(gettext("Your sign-on provider gave no email address that can be used."))


def _proof_in(claims: dict[str, Any]) -> object:
    """Microsoft Entra has no `email_verified`, and lets a directory give its users any `email`.

    Its own proof is `xms_edov`: "email domain owner verified".
    """
    return claims.get("email_verified", claims.get("xms_edov"))


def _did_not_work(error: Exception) -> SignOnFailed:
    log.warning("sign_on_failed", error=getattr(error, "error", None) or type(error).__name__)
    return SignOnFailed(
        gettext("Single sign-on did not complete. Try again; the log has the cause.")
    )


def _client(settings: Settings) -> Any:
    secret = settings.oidc_client_secret and settings.oidc_client_secret.get_secret_value()
    return _client_for(str(settings.oidc_issuer), settings.oidc_client_id, secret)


@cache
def _client_for(issuer: str, client_id: str, secret: str) -> Any:
    """Kept, as it holds the provider's keys. Imported late: most sites never need it."""
    from authlib.integrations.flask_client import FlaskIntegration, FlaskOAuth2App

    return FlaskOAuth2App(
        FlaskIntegration("sso"),
        "sso",
        client_id=client_id,
        client_secret=secret,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": "openid email",
            "code_challenge_method": "S256",
            "default_timeout": 10,
        },
    )
