"""Acuse's producer, and the mail that every system sends."""

from app import create_app, send_email
from app.runtime.database import database
from tests.bench import producer

KIND = "payment_notice"
VARIABLES = {"name": "José Núñez", "amount": "19,00 €", "invoice": "2027-0042"}


def enqueue(recipients):
    for to in recipients:
        if to.startswith("reset"):
            send_email("reset", to, secrets={"link": f"https://example.com/reset/{to[:-12]}"})
        else:
            send_email(KIND, to, locale="es", variables=VARIABLES, dedupe_key=f"{KIND}:{to}")
    database.session.commit()


if __name__ == "__main__":
    with create_app().app_context():
        producer.serve(enqueue)
