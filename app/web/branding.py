"""The files that every public page asks for. BRAND_COLOR is one: the CSP allows no inline style."""

from flask import Blueprint, Response, current_app, request

from app.content.colours import plain_on, readable_on
from app.runtime.installation import runtime

blueprint = Blueprint("branding", __name__)

# The backgrounds in public.css on which the brand colour is hardest to read.
_LIGHT_PAGE, _DARK_CARD = "#f4f5f8", "#1b1e26"


@blueprint.get("/brand.css")
def stylesheet() -> Response:
    colour = runtime().brand.color
    response = Response(
        f":root {{ --brand: {colour}; --on-brand: {plain_on(colour)}; "
        f"--link-on-light: {readable_on(_LIGHT_PAGE, colour)}; "
        f"--link-on-dark: {readable_on(_DARK_CARD, colour)}; }}\n",
        mimetype="text/css",
    )
    response.cache_control.no_cache = True
    response.add_etag()
    response.make_conditional(request)
    return response


@blueprint.get("/favicon.ico", defaults={"file": "favicon.svg"})
@blueprint.get("/robots.txt", defaults={"file": "robots.txt"})
def at_the_root(file: str) -> Response:
    return current_app.send_static_file(file)
