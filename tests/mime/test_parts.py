import gc
import sys

from app.mime.parts import parse


def test_a_mail_that_was_read_is_freed_without_waiting_for_a_collection():
    mime = b"Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nHi\r\n--b--\r\n"
    holders = sys.getrefcount(mime)
    gc.disable()
    try:
        assert [part.text for part in parse(mime).leaves()] == ["Hi"]
        assert sys.getrefcount(mime) == holders
    finally:
        gc.enable()
