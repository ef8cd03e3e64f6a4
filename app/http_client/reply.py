"""One reply, as llhttp parses it. The standard library's parser costs several times as much."""

from typing import NoReturn

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

# For headers and the marks between chunks.
_MOST_BESIDE_BODY = 1024 * 1024
_FRAMING = {"content-length", "transfer-encoding"}


class Reply:
    """The methods named `on_*` are the parser's to call."""

    def __init__(self, longest_body: int) -> None:
        # 0 until the final reply's headers have come.
        self.status = 0
        self.has_ended = False
        self.keeps_connection = False
        self.headers: dict[str, str] = {}
        self._body = bytearray()
        self._longest_body = longest_body
        self._room = longest_body + _MOST_BESIDE_BODY
        self._parser = HttpResponseParser(self)
        # No proxy passes these replies on, so a careless server's can do no harm.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    @property
    def body(self) -> bytes:
        return bytes(self._body[: self._longest_body])

    def feed(self, received: bytes) -> None:
        """Nothing stands for the connection's end. Raises ConnectionError."""
        if not received:
            if not self.status or self.headers.keys() & _FRAMING:
                self._give_up("The connection was closed before the reply's end")
            self.has_ended = True
        try:
            self._parser.feed_data(received)
        except (HttpParserError, HttpParserUpgrade):
            if not self.has_ended:
                self._give_up("The reply is not HTTP")
            self.keeps_connection = False
        self._room -= len(received)
        self.has_ended |= len(self._body) >= self._longest_body
        if self._room < 0 and not self.has_ended:
            raise ConnectionError("The reply is too long")

    def _give_up(self, cause: str) -> NoReturn:
        """The status is kept even so: it is all that counts of a webhook's reply."""
        self.on_headers_complete()
        raise ConnectionError(cause) from None

    def on_message_begin(self) -> None:
        if self.has_ended:
            raise ValueError("A second reply to one request")
        self.headers.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.setdefault(name.decode("latin-1").lower(), value.decode("latin-1").strip())

    def on_headers_complete(self) -> None:
        # A 1xx, such as 103 Early Hints, comes before the final reply.
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status

    def on_body(self, piece: bytes) -> None:
        self._body += piece

    def on_message_complete(self) -> None:
        if self.status:
            self.has_ended, self.keeps_connection = True, self._parser.should_keep_alive()
