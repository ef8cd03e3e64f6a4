"""The admin and the API key that `acuse dev` prints. They work, whatever was done to them since."""

from dataclasses import replace

from app.api.keys import create_key, find_key
from app.dashboard.staff import Role, add_staff, find_staff, password_matches, set_password
from app.dispatch.runtime import database
from app.local.instance import Keys

ADMIN = "admin@example.com"


def ensure_logins(keys: Keys) -> Keys:
    conn = database.session.connection()
    if (admin := find_staff(conn, ADMIN)) is None:
        add_staff(conn, "cli", ADMIN, keys.admin_password, Role.ADMIN)
    elif not password_matches(conn, ADMIN, keys.admin_password):
        set_password(conn, "cli", admin, keys.admin_password)
    stored = find_key(conn, keys.api_key)
    if stored is None or stored.revoked_at is not None:
        keys = replace(keys, api_key=create_key(conn, "acuse dev"))
    database.session.commit()
    return keys
