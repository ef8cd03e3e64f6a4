"""The costliest requests that each HTTP door's limits allow, against a web process under caps."""

import base64
import http.client
import json
import re
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from app.api.reading import MOST_JSON_TOKENS as TOKENS
from tests.api.calls import BATCH, EMAILS, key_for

pytestmark = [
    pytest.mark.backend("postgresql"),
    pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to cap a process"),
]

# A 512 MB dyno also runs gunicorn's master.
MEMORY = 480 * 2**20
# Heroku's router gives a request 30 s.
CPU_SECONDS = 30
FULL = 34_900_000
HEAD = b'"to": "ana@example.com", "subject": "Hi"'
MIME_HEAD = b"From: mail@acuse.example.com\r\nTo: ana@example.com\r\nSubject: Hi\r\n\r\n"
# One such character makes Python hold all of a text at four bytes each.
WIDE = "🧾".encode()
RESEND = "/resend/emails"


def mail(fields):
    return b"{%s, %s}" % (HEAD, fields)


def with_file(content):
    return mail(b'"attachments": [{"filename": "a.bin", "content": %s}]' % content)


def batch(*emails):
    return b'{"emails": [%s]}' % b",".join(emails)


def names(count):
    return b",".join(b'"f%d":0' % number for number in range(count))


def welcome(variables, to=b'"ana@example.com"'):
    return b'{"kind": "welcome", "to": %s, "variables": {"x": %s}}' % (to, variables)


def crowd(group):
    return json.dumps([f"p{group}-{number}@example.com" for number in range(50)]).encode()


def costly_requests():
    """Each is its name, its path, its body and the status that it must get."""
    file = b'"%s"' % base64.b64encode(bytes(25_400_000))
    long = b'"%s"' % "€".encode().ljust(FULL, b"x")
    unknown = names(TOKENS // 3 - 20)
    # Twice its size once encoded, and two bytes a character in memory.
    worst_text = b'"text": "%s"' % ("€".encode() + b"=x" * 11_900_000 + b"xxxx")
    wide_html = b'"html": "%s"' % (WIDE + b"=x" * 4_950_000 + b"xxxxx")
    nests = b'"tags": [%s]' % b",".join([b"[" * 99 + b"]" * 99] * (TOKENS // 101))

    yield "the largest file", EMAILS, with_file(file), 202
    yield "too much text", EMAILS, mail(worst_text + b"," + wide_html), 413
    yield "too much wide text", EMAILS, mail(b'"text": "%s"' % WIDE.ljust(FULL, b"x")), 413
    yield "text and tokens", EMAILS, mail(b",".join([worst_text, wide_html, nests])), 422
    yield "the largest MIME", EMAILS, MIME_HEAD + (b"x" * 36 + b"\r\n") * (FULL // 38), 202
    yield "MIME of empty lines", EMAILS, MIME_HEAD + b"\n" * FULL, 413
    yield "too many tokens", EMAILS, welcome(b"[%s0]" % (b"[]," * (FULL // 3))), 413
    yield "a long list", EMAILS, welcome(b"[%s0]" % (b"1.10," * (TOKENS - 20))), 413
    yield "a long variable", EMAILS, welcome(long), 413
    yield "a long name", EMAILS, mail(long + b": 0"), 422
    yield "an open string", EMAILS, b'"' + b'\\"' * (FULL // 2), 400
    yield "unknown fields in a file", EMAILS, mail(b'"attachments": [{%s}]' % unknown), 422
    yield "unknown fields in an item", BATCH, batch(mail(unknown)), 200
    yield "unknown fields in a batch", BATCH, b"{%s}" % unknown, 422
    yield "countless items", BATCH, batch(*[b"0"] * (TOKENS - 9)), 413
    variables = b'"%s"' % (b"x" * 99_000)
    yield "the most jobs", BATCH, batch(*(welcome(variables, crowd(n)) for n in range(100))), 200
    yield "the largest list of bytes", RESEND, with_file(b"[%s0]" % (b"200, " * 25_000_000)), 200
    yield "too long a list of bytes", RESEND, with_file(b"[%s0]" % (b"0," * 62_000_000)), 413
    # This ends at the limit on a batch's time.
    odd = {"filename": "é " * 120, "content": "", "content_type": "a/b" + ";a=b" * 60}
    slow = mail(b'"attachments": ' + json.dumps([odd] * 100, ensure_ascii=False).encode())
    yield "the slowest emails", f"{RESEND}/batch", b"[%s]" % b",".join([slow] * 500), 413


def cpu_seconds_of(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / 100


def test_each_gets_its_answer_within_a_dynos_memory_and_time(site):
    headers = {"Authorization": f"Bearer {key_for(site, 'admin')}"}
    web = site.start_web("--threads=4", "--timeout=0")
    pid = int(re.search(r"Booting worker with pid: (\d+)", web.output)[1])
    resource.prlimit(pid, resource.RLIMIT_DATA, (MEMORY, MEMORY))

    for name, path, body, status in costly_requests():
        cap = (round(cpu_seconds_of(pid) + CPU_SECONDS), resource.RLIM_INFINITY)
        resource.prlimit(pid, resource.RLIMIT_CPU, cap)
        is_mime = body.startswith(MIME_HEAD)
        headers["Content-Type"] = "message/rfc822" if is_mime else "application/json"
        with closing(http.client.HTTPConnection(site.url.split("/")[-1], timeout=300)) as line:
            line.request("POST", path, body, headers)
            reply = line.getresponse()
            answer = reply.read()

        assert reply.status == status, (path, name, answer[:300])
        # A refusal names the first fault, not each.
        assert len(answer) < 1000 or status < 300, (path, name)


@pytest.mark.parametrize("server", ["acuse web", "gunicorn"])
def test_four_large_files_at_once_as_lists_of_numbers_fit_too(site, server, record_property):
    headers = {"Authorization": f"Bearer {key_for(site, 'send')}"}
    headers["Content-Type"] = "application/json"
    if server == "gunicorn":
        web = site.start_web("--threads=4", "--timeout=0")
        pid = re.search(r"Booting worker with pid: (\d+)", web.output)[1]
    else:
        web = site.start("acuse", "web", f"--port={site.url.rpartition(':')[2]}")
        pid = web.wait_for_output("web_started").popen.pid
    every_byte = b"".join(b"%d, " % byte for byte in range(256))

    def post(number):
        body = with_file(b"[%s%d]" % (every_byte * (20 * 2**20 // 256), number))
        with closing(http.client.HTTPConnection(site.url.split("/")[-1], timeout=300)) as line:
            line.request("POST", RESEND, body, headers)
            return line.getresponse().status

    with ThreadPoolExecutor(4) as threads:
        assert [*threads.map(post, range(4))] == [200] * 4

    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
    record_property("peak_megabytes", peak // 10**6)
    assert peak < MEMORY
