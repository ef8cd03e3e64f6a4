"""The limit over HTTP: urllib3 alone, posting JSON that is already encoded, with no record."""

import json
import os
import sys
import threading

import urllib3

from tests.bench.peers import shared

FIELDS = {
    "from": shared.SENDER,
    "subject": shared.SUBJECT,
    "text": shared.TEXT,
    "html": shared.HTML,
}
ENCODED = json.dumps({"to": ["RECIPIENT"]} | FIELDS).encode()


def send(numbers):
    with urllib3.connection_from_url(os.environ["MAIL_API_URL"], retries=False) as connection:
        for number in numbers:
            body = ENCODED.replace(b"RECIPIENT", b"user%d@example.com" % number, 1)
            connection.request("POST", "/emails", body)


if __name__ == "__main__":
    shared_numbers = iter(range(*map(int, sys.argv[1:])))
    for _ in range(shared.THREADS):
        threading.Thread(target=send, args=[shared_numbers]).start()
