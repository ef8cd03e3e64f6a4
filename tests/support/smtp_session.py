"""One SMTP conversation: the protocol, with the test's script consulted at each step."""

import re
import uuid
from base64 import b64decode
from email.parser import BytesHeaderParser

from tests.support.smtp_line import LineClosed
from tests.support.smtp_mail import Received
from tests.support.smtp_script import ACCEPT_THEN_DROP, DROP, REPLY_THEN_DROP, SILENT, Delay, Gate

LONGEST_LINE = 1000


class Session:
    """A scripted callable gets this: see `sender`, `recipient`, `recipients` and `mail`."""

    def __init__(self, server, line):
        self.server = server
        self.line = line
        self.greeted = self.logged_in = False
        self._reset()

    def run(self):
        if self.server.tls == "implicit":
            self.line.encrypt(self.server.tls_context)
        self._answer("connect", "220 localhost ESMTP")
        while True:
            command = self.line.read()
            verb, _, argument = command.decode(errors="replace").strip().partition(" ")
            if len(command) > LONGEST_LINE:
                self.line.write("500 5.5.2 Line too long")
            elif refusal := self._out_of_order(verb.upper()):
                self.line.write(refusal)
            elif handle := getattr(self, f"_on_{verb.lower()}", None):
                handle(argument)
            else:
                self.line.write("502 5.5.2 Command not recognized")

    def _reset(self):
        self.sender = self.recipient = self.mail = None
        self.recipients = []

    def _out_of_order(self, verb):
        if verb in ("MAIL", "AUTH") and not self.greeted:
            return "503 5.5.1 Send EHLO first"
        if verb in ("MAIL", "AUTH") and self.server.tls and not self.line.encrypted:
            return "530 5.7.0 Must issue a STARTTLS command first"
        if verb == "MAIL" and self.server.login and not self.logged_in:
            return "530 5.7.0 Authentication required"
        if verb == "MAIL" and self.sender is not None:
            return "503 5.5.1 Nested MAIL command"
        if verb in ("RCPT", "DATA") and self.sender is None:
            return "503 5.5.1 Need MAIL command"
        if verb == "DATA" and not self.recipients:
            return "554 5.5.1 No valid recipients"
        if verb == "AUTH" and (self.logged_in or not self.server.login):
            return "503 5.5.1 Authentication not available"
        if verb == "STARTTLS" and (self.line.encrypted or not self.server.tls):
            return "502 5.5.1 TLS not available"
        return None

    def _on_ehlo(self, argument):
        offers = ["localhost", "8BITMIME", "SMTPUTF8"]
        if self.server.pipelining:
            offers.append("PIPELINING")
        if self.server.tls and not self.line.encrypted:
            offers.append("STARTTLS")
        elif self.server.login:
            offers.append("AUTH PLAIN LOGIN XOAUTH2")
        self._greet("".join(f"250-{offer}\n" for offer in offers) + "250 ENHANCEDSTATUSCODES")

    def _on_helo(self, argument):
        self._greet("250 localhost")

    def _greet(self, reply):
        self._reset()
        self.greeted = self._answer("ehlo", reply)

    def _on_starttls(self, argument):
        self.line.write("220 2.0.0 Ready to start TLS")
        self.line.encrypt(self.server.tls_context)
        self.greeted = False

    def _on_auth(self, argument):
        mechanism, _, first = argument.partition(" ")
        if mechanism.upper() == "PLAIN":
            given = self._challenge("", first).split("\0")[1:]
        elif mechanism.upper() == "LOGIN":
            given = [self._challenge("VXNlcm5hbWU6", first), self._challenge("UGFzc3dvcmQ6")]
        elif mechanism.upper() == "XOAUTH2":
            # Here the server's password is the token.
            found = re.fullmatch("user=(.*)\1auth=Bearer (.*)\1\1", self._challenge("", first))
            if (given := list(found.groups())) != list(self.server.login):
                self._challenge("eyJzdGF0dXMiOiI0MDEifQ==")
        else:
            self.line.write("504 5.5.4 Unrecognized authentication type")
            return
        right = given == list(self.server.login)
        reply = "235 2.7.0 Authentication successful" if right else "535 5.7.8 Invalid credentials"
        self.logged_in = self._answer("auth", reply)

    def _challenge(self, prompt, response=None):
        if not response:
            self.line.write(f"334 {prompt}")
            response = self.line.read()
        return b64decode(response).decode()

    def _on_mail(self, argument):
        self.sender = self._address("FROM", argument)
        if self.sender is not None and not self._answer("mail", "250 2.1.0 Ok"):
            self._reset()

    def _on_rcpt(self, argument):
        self.recipient = self._address("TO", argument)
        if self.recipient is not None and self._answer("rcpt", "250 2.1.5 Ok"):
            self.recipients.append(self.recipient)

    def _address(self, keyword, argument):
        if found := re.match(rf"{keyword}: ?<(.*?)>( |$)", argument, re.IGNORECASE):
            return found.group(1)
        self.line.write(f"501 5.5.4 Syntax: {keyword}:<address>")
        return None

    def _on_data(self, argument):
        if not self._answer("data", "354 End data with <CR><LF>.<CR><LF>"):
            return
        lines, action = self._read_body()
        if any(len(line) > LONGEST_LINE for line in lines):
            action = "500 5.5.2 Line too long"
        self.mail = Received(self.sender, self.recipients, b"".join(lines))
        action = action or self._scripted("dot")
        if action is not DROP and not _refuses(action):
            self.server.keep(self.mail)
        action = self._wait_out(action)
        if _refuses(action):
            self.server.take_back(self.mail)
        self._reply(action, f"250 2.0.0 Ok: queued as {uuid.uuid4().hex[:12].upper()}")
        self._reset()

    def _read_body(self):
        """Return the lines up to the final dot, and a reply that "body" left for after the dot."""
        lines, closing_line, action, complete = [], None, None, False
        while (line := self.line.read()) != b".\r\n":
            lines.append(line.removeprefix(b"."))
            if line == b"\r\n" and closing_line is None:
                boundary = BytesHeaderParser().parsebytes(b"".join(lines)).get_boundary()
                closing_line = f"--{boundary}--\r\n".encode()
            elif line == closing_line and not complete:
                action, complete = self._wait_out(self._scripted("body")), True
        if not complete:  # Without MIME parts, only the dot shows where the body ends.
            action = self._wait_out(self._scripted("body"))
        return lines, action

    def _on_rset(self, argument):
        self._reset()
        self.line.write("250 2.0.0 Ok")

    def _on_noop(self, argument):
        self.line.write("250 2.0.0 Ok")

    def _on_quit(self, argument):
        self._answer("quit", "221 2.0.0 Bye")
        raise LineClosed

    def _answer(self, step, usual):
        """Reply as scripted, else as usual, and return whether the command was accepted."""
        return self._reply(self._wait_out(self._scripted(step)), usual)

    def _scripted(self, step):
        recipients = [self.recipient] if step == "rcpt" else self.recipients
        action = self.server.script.take(step, recipients)
        return action(self) if callable(action) else action

    def _wait_out(self, action):
        """Perform an action that gives no reply; return what is left to do."""
        if isinstance(action, Gate):
            action.reached.set()
            while not action.opened.wait(0.02):
                if self.line.dropped.is_set():
                    raise LineClosed
            return self._wait_out(action.action)
        if isinstance(action, Delay):
            if self.line.dropped.wait(action.seconds):
                raise LineClosed
            return None
        while action is SILENT:
            self.line.read()
        if action in (DROP, ACCEPT_THEN_DROP):
            raise LineClosed
        return action

    def _reply(self, action, usual):
        reply = action if isinstance(action, str) else usual
        self.line.write(reply)
        if action is REPLY_THEN_DROP or reply.startswith("421"):
            raise LineClosed
        return not _refuses(reply)


def _refuses(action):
    return isinstance(action, str) and not action.startswith(("2", "3"))
