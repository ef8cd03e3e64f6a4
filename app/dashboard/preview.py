"""A mail's HTML, served for a sandboxed frame: it can run nothing, and fetch only the logo."""

import re

from flask import Response, render_template

from app.runtime.installation import runtime


def preview_response(html: str) -> Response:
    logo = re.split(r"[?#;,]", runtime().settings.logo_url or "")[0]
    policy = [
        "sandbox",
        "default-src 'none'",
        "style-src 'unsafe-inline'",
        f"img-src data: {logo}".strip(),
        "form-action 'none'",
        "base-uri 'none'",
        "frame-ancestors 'self'",
    ]
    headers = {"Content-Security-Policy": "; ".join(policy), "Referrer-Policy": "no-referrer"}
    return Response(html, headers=headers)


def no_preview(why: str) -> Response:
    """What the frame shows instead, when the mail cannot be rendered."""
    return preview_response(render_template("ops/no_preview.html", why=why))
