"""A Django site with django-allauth. With RECIPE set, it runs that file as its last settings."""

import os
from pathlib import Path

import django
from django.core.management import call_command, execute_from_command_line

SECRET_KEY = "a key for tests"
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "django_urls"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
INSTALLED_APPS = [
    *(f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions", "messages")),
    "allauth",
    "allauth.account",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": ["django.template.context_processors.request"]},
    }
]
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_EMAIL_VERIFICATION = "mandatory"
ACCOUNT_EMAIL_SUBJECT_PREFIX = "[Shop] "
ACCOUNT_LOGIN_BY_CODE_ENABLED = True
ACCOUNT_RATE_LIMITS = False
LOGIN_REDIRECT_URL = "/accounts/email/"
DEFAULT_FROM_EMAIL = "Shop <shop@acuse.example.com>"

# All that it knows of Acuse.
EMAIL_HOST, EMAIL_PORT = "127.0.0.1", int(os.environ["SMTP_PORT"])
EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = "acuse", os.environ["ACUSE_KEY"]

if "RECIPE" in os.environ:
    exec(Path(os.environ["RECIPE"]).read_text())

if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "django_shop"
    django.setup()
    call_command("migrate", verbosity=0)
    execute_from_command_line(["", "runserver", "--noreload", f"127.0.0.1:{os.environ['PORT']}"])
