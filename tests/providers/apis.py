"""Stand-ins for the providers' HTTP APIs, written from their published specifications.

Each refuses what its documents say that it refuses, and keeps the mail as its reader would get
it. None has been compared with a live account.
"""

import base64
import email
import email.policy
import hashlib
import hmac
import mimetypes
import os
import re
import uuid
from email.message import EmailMessage
from email.utils import formataddr, getaddresses, parseaddr
from urllib.parse import quote, unquote

import pytest

from app.providers.registry import PROVIDERS
from tests.support.http_api import Answer, ApiServer
from tests.support.smtp_mail import Received

DOMAIN = "acuse.example.com"
RESERVED = re.compile(
    r"x-sg-id|x-sg-eid|received|dkim-signature|content-type|content-transfer-encoding"
    r"|to|from|subject|reply-to|cc|bcc",
    re.IGNORECASE,
)


class StandIn(ApiServer):
    """`refusals` holds one documented reply for each way in which a send can fail."""

    key = "the-right-key-0123456789"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.received = []
        # By the provider's id: the job id that its events would return, and the mail.
        self.records = {}
        # False while its records are late.
        self.lists_mail = True
        self.verified = {DOMAIN}
        # The key may send, and read nothing.
        self.key_only_sends = False

    def settings(self, prefix="MAIL_"):
        own = {"PROVIDER": self.name, "TRANSPORT": "http", "API_URL": self.url, "API_KEY": self.key}
        return {prefix + name: value for name, value in own.items()}

    def environment(self):
        return {}

    def require(self, holds, refusal="message"):
        if not holds:
            answer = self.refusals[refusal]
            raise Answer(answer.status, answer.body, answer.headers)

    def keep(self, job_id, recipients, raw, id=None, domain=None):
        """`domain` is the sending domain, where the request names one apart from the From."""
        sender = parseaddr(email.message_from_bytes(raw)["From"])[1]
        self.require((domain or sender.partition("@")[2]) in self.verified, "sender")
        id = id or str(uuid.uuid4())
        self.received.append(Received(sender, recipients, raw))
        self.records[id] = (job_id, self.received[-1])
        return id

    def build(self, job_id, fields, text, html, files, headers):
        """A JSON API: its recipient fields are the envelope too."""
        self.require(fields["To"] and fields["Subject"] and (text or html))
        self.require(not any(RESERVED.fullmatch(name) for name, _ in headers))
        message = EmailMessage(policy=email.policy.SMTP)
        for name, value in [*fields.items(), *headers]:
            if value and name != "Bcc":
                message[name] = value
        message.set_content(text or "")
        if html:
            message.add_alternative(html, "html")
        for name, content_type, content, cid in files:
            self.require(name)
            message.add_attachment(
                base64.b64decode(content, validate=True),
                "application",
                "octet-stream",
                filename=name,
                disposition="inline" if cid else "attachment",
                cid=cid and f"<{cid}>",
            )
            message.get_payload()[-1].replace_header("Content-Type", content_type)
        lists = [fields[name] for name in ("To", "Cc", "Bcc") if fields[name]]
        return self.keep(job_id, [address for _, address in getaddresses(lists)], bytes(message))


def _resend(status, name, message, **headers):
    return Answer(status, {"statusCode": status, "name": name, "message": message}, headers)


class Resend(StandIn):
    name = "resend"
    refusals = {  # noqa: RUF012
        "recipient": _resend(422, "validation_error", "Invalid `to` field. It needs to follow…"),
        "message": _resend(422, "missing_required_field", "Missing `subject` field."),
        "throttled": _resend(429, "rate_limit_exceeded", "Too many requests."),
        "key": _resend(400, "validation_error", "API key is invalid"),
        "balance": _resend(429, "monthly_quota_exceeded", "You have reached your monthly quota."),
        "sender": _resend(403, "validation_error", f"The {DOMAIN} domain is not verified."),
        "trial": _resend(403, "validation_error", "You can only send testing emails to your own…"),
        "error": _resend(500, "application_error", "An unexpected error occurred."),
        "running": _resend(409, "concurrent_idempotent_requests", "It is still in progress."),
        "changed": _resend(409, "invalid_idempotent_request", "The payload is different."),
        "read": _resend(401, "restricted_api_key", "This key is restricted to only send emails."),
    }

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.keys = {}

    def answer(self, call):
        self.require(call.headers["User-Agent"], "key")
        self.require(call.headers["Authorization"] == f"Bearer {self.key}", "key")
        if (call.method, call.path) == ("GET", "/domains"):
            self.require(not self.key_only_sends, "read")
            return Answer(200, {"data": [{"name": d, "status": "verified"} for d in self.verified]})
        if (call.method, call.path) != ("POST", "/emails"):
            return _resend(404, "not_found", "The requested endpoint does not exist.")
        key = call.headers.get("Idempotency-Key", uuid.uuid4().hex)
        self.require(1 <= len(key) <= 256)
        if key not in self.keys:
            self.keys[key] = (call.body, Answer(200, {"id": self._send(call.json)}))
        self.require(self.keys[key][0] == call.body, "changed")
        return self.keys[key][1]

    def _send(self, mail):
        tags = {tag["name"]: tag["value"] for tag in mail.get("tags", [])}
        self.require(all(re.fullmatch(r"[\w-]{1,256}", t, re.A) for t in [*tags, *tags.values()]))
        files = []
        for file in mail.get("attachments", []):
            named_type = mimetypes.guess_type(file["filename"])[0]
            given_type = file.get("content_type") or named_type or "application/octet-stream"
            if named_type not in (None, given_type.partition(";")[0]):
                # Accepted, and never sent.
                return str(uuid.uuid4())
            files.append((file["filename"], given_type, file["content"], file.get("content_id")))
        fields = {"From": mail["from"], "Subject": mail.get("subject")} | {
            name: ", ".join(mail.get(name.lower().replace("-", "_"), []))
            for name in ("To", "Cc", "Bcc", "Reply-To")
        }
        headers = mail.get("headers", {}).items()
        text, html = mail.get("text"), mail.get("html")
        return self.build(tags.get("job_id"), fields, text, html, files, headers)


def _postmark(code, message, status=422):
    return Answer(status, {"ErrorCode": code, "Message": message})


class Postmark(StandIn):
    name = "postmark"
    refusals = {  # noqa: RUF012
        "recipient": _postmark(406, "You tried to send to a recipient marked as inactive."),
        "message": _postmark(300, "Provide either email TextBody or HtmlBody or both."),
        "throttled": Answer(429),
        "key": _postmark(10, "Request does not contain a valid Server token.", 401),
        "balance": _postmark(405, "Not allowed to send: you have run out of credits."),
        "sender": _postmark(400, "The 'From' address you supplied is not a Sender Signature."),
        "trial": _postmark(412, "While your account is pending approval, all recipients must…"),
        "error": _postmark(100, "The Postmark API is offline for maintenance."),
    }

    def __init__(self, *arguments):
        super().__init__(*arguments)
        # By the provider's id.
        self.streams = {}

    def answer(self, call):
        self.require(call.headers["X-Postmark-Server-Token"] == self.key, "key")
        self.require(call.headers["Accept"] == "application/json")
        match call.method, call.path:
            case "GET", "/server":
                return Answer(200, {"ID": 1, "DeliveryType": "Live"})
            case "GET", "/messages/outbound":
                self.require({"count", "offset"} <= call.query.keys())
                found = [
                    {"MessageID": id, "Metadata": {"job-id": job_id}}
                    for id, (job_id, _) in self.records.items()
                    if self.lists_mail and call.query.get("metadata_job-id", job_id) == job_id
                    if self.streams[id] == call.query.get("messagestream", "outbound")
                ]
                return Answer(200, {"TotalCount": len(found), "Messages": found})
            case "POST", "/email":
                id = self._send(call.json)
                self.streams[id] = call.json.get("MessageStream", "outbound")
                return Answer(200, {"ErrorCode": 0, "Message": "OK", "MessageID": id})
        return Answer(404)

    def _send(self, mail):
        metadata = mail.get("Metadata", {})
        self.require(all(len(name) <= 20 and len(value) <= 80 for name, value in metadata.items()))
        names = ("From", "To", "Cc", "Bcc", "Reply-To", "Subject")
        fields = {name: mail.get(name.replace("-", "")) for name in names}
        files = [
            (f["Name"], f["ContentType"], f["Content"], f.get("ContentID", "")[4:] or None)
            for f in mail.get("Attachments", [])
        ]
        headers = [(header["Name"], header["Value"]) for header in mail.get("Headers", [])]
        text, html = mail.get("TextBody"), mail.get("HtmlBody")
        return self.build(metadata.get("job-id"), fields, text, html, files, headers)


def _sendgrid(status, message, field=None):
    return Answer(status, {"errors": [{"message": message, "field": field}]})


class SendGrid(StandIn):
    name = "sendgrid"
    refusals = {  # noqa: RUF012
        "recipient": _sendgrid(400, "Does not contain a valid…", "personalizations.0.to.0.email"),
        "message": _sendgrid(400, "The subject is required.", "subject"),
        "throttled": _sendgrid(429, "too many requests"),
        "key": _sendgrid(401, "The provided authorization grant is invalid, expired, or revoked"),
        "balance": _sendgrid(401, "Maximum credits exceeded"),
        "sender": _sendgrid(403, "It does not match a verified Sender Identity.", "from"),
        "error": _sendgrid(500, "internal error"),
        "read": _sendgrid(403, "access forbidden"),
    }

    def answer(self, call):
        self.require(call.headers["Authorization"] == f"Bearer {self.key}", "key")
        match call.method, call.path:
            case "GET", "/v3/scopes":
                return Answer(200, {"scopes": ["mail.send"]})
            case "GET", "/v3/whitelabel/domains":
                self.require(not self.key_only_sends, "read")
                return Answer(200, [{"domain": domain, "valid": True} for domain in self.verified])
            case "GET", "/v3/verified_senders":
                self.require(not self.key_only_sends, "read")
                return Answer(200, {"results": []})
            case "POST", "/v3/mail/send":
                return Answer(202, "", {"X-Message-Id": self._send(call.json)})
        return _sendgrid(404, "not found")

    def _send(self, mail):
        (people,) = mail["personalizations"]
        bodies = {part["type"]: part["value"] for part in mail["content"]}
        self.require(all(bodies.values()) and [*bodies] == sorted(bodies, reverse=True))
        self.require(not ("reply_to" in mail and "reply_to_list" in mail))
        self.require(mail.get("attachments") != [])
        lists = {
            "From": [mail["from"]],
            "Reply-To": [mail["reply_to"]] if "reply_to" in mail else mail.get("reply_to_list", []),
        } | {name: people.get(name.lower(), []) for name in ("To", "Cc", "Bcc")}
        fields = {"Subject": mail.get("subject")} | {
            name: ", ".join(formataddr((each.get("name"), each["email"])) for each in listed)
            for name, listed in lists.items()
        }
        files = []
        for file in mail.get("attachments", []):
            self.require(";" not in file["type"])
            cid = file["content_id"] if file.get("disposition") == "inline" else None
            files.append((file["filename"], file["type"], file["content"], cid))
        job_id, headers = mail["custom_args"]["job_id"], mail.get("headers", {}).items()
        text, html = bodies.get("text/plain"), bodies.get("text/html")
        return self.build(job_id, fields, text, html, files, headers)


class Mailgun(StandIn):
    name = "mailgun"
    refusals = {  # noqa: RUF012
        "recipient": Answer(400, {"message": "to parameter is not a valid address."}),
        "message": Answer(400, {"message": "'message' parameter is not a file"}),
        "throttled": Answer(420, {"message": "Domain is not allowed to send: limit exceeded"}),
        "key": Answer(401, "Forbidden"),
        "balance": Answer(400, {"message": f"Domain {DOMAIN} is not allowed to send: disabled"}),
        "sender": Answer(404, {"message": f"Domain not found: {DOMAIN}"}),
        "trial": Answer(403, {"message": "Sandbox subdomains are for test purposes only."}),
        "error": Answer(500, {"message": "Internal Server Error"}),
    }

    def answer(self, call):
        login = base64.b64encode(f"api:{self.key}".encode()).decode()
        self.require(call.headers["Authorization"] == f"Basic {login}", "key")
        match call.method, *call.path.split("/")[1:]:
            case "GET", "v4", "domains", domain:
                self.require(domain in self.verified, "sender")
                return Answer(200, {"domain": {"name": domain, "state": "active"}})
            case "GET", "v3", domain, "events":
                self.require(not self.key_only_sends, "key")
                return Answer(200, {"items": [*self._events(call.query)], "paging": {}})
            case "POST", "v3", domain, "messages.mime":
                id = self._send(call, domain)
                return Answer(200, {"id": id, "message": "Queued. Thank you."})
        return Answer(200, "Mailgun Magnificent API")

    def _send(self, call, domain):
        boundary = call.headers.get_param("boundary").encode()
        form = {}
        for part in call.body.split(b"--" + boundary)[1:-1]:
            head, _, content = part.partition(b"\r\n\r\n")
            name = re.search(rb' name="(.*?)"', head)[1].decode()
            self.require((name == "message") == (b"filename=" in head))
            form[name] = content.removesuffix(b"\r\n")
        recipients = form["to"].decode().split(",")
        self.keep(form["v:job_id"].decode(), recipients, form["message"], domain=domain)
        return self.received[-1].message["Message-ID"]

    def _events(self, query):
        for job_id, mail in self.records.values() if self.lists_mail else ():
            if query.get("recipient", mail.recipients[0]) not in mail.recipients:
                continue
            if f"<{query['message-id']}>" == mail.message["Message-ID"]:
                facts = {"recipient": mail.recipients[0], "user-variables": {"job_id": job_id}}
                yield {"event": "accepted"} | facts


def _ses(status, name, message):
    return Answer(status, {"message": message}, {"x-amzn-ErrorType": f"{name}:http://internal/"})


_UNVERIFIED = "Email address is not verified. The following identities failed the check: "


class Ses(StandIn):
    name = "ses"
    refusals = {  # noqa: RUF012
        "recipient": _ses(400, "BadRequestException", "Invalid email address ana@example.com."),
        "message": _ses(400, "MessageRejected", "Email content contains a virus."),
        "throttled": _ses(429, "TooManyRequestsException", "Maximum sending rate exceeded."),
        "key": _ses(403, "InvalidSignatureException", "The signature does not match."),
        "balance": _ses(400, "SendingPausedException", "Sending is paused for this account."),
        "sender": _ses(400, "MessageRejected", f"{_UNVERIFIED}mail@{DOMAIN}"),
        "trial": _ses(400, "MessageRejected", f"{_UNVERIFIED}ana@example.com"),
        "error": _ses(500, "InternalFailure", "The request processing has failed."),
        "read": _ses(403, "AccessDeniedException", "The user is not authorized."),
        "identity": _ses(404, "NotFoundException", "The identity does not exist."),
    }

    def settings(self, prefix="MAIL_"):
        return {k: v for k, v in super().settings(prefix).items() if not k.endswith("KEY")}

    def environment(self):
        return {
            "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
            "AWS_SECRET_ACCESS_KEY": self.key,
            "AWS_REGION": "eu-west-1",
            # Nothing but these three: no file of the developer's, and no metadata service.
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "BOTO_CONFIG": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def answer(self, call):
        self.require(self._is_signed(call), "key")
        self.require(call.method == "POST" or not self.key_only_sends, "read")
        match call.method, *call.path.removeprefix("/v2/email/").split("/"):
            case "GET", "account":
                return Answer(200, {"SendingEnabled": True})
            case "GET", "identities":
                return Answer(200, {"EmailIdentities": []})
            case "GET", "identities", name:
                self.require(unquote(name) in self.verified, "identity")
                return Answer(200, {"VerifiedForSendingStatus": True})
            case "POST", "outbound-emails":
                mail = call.json
                # These would overwrite the mail's own headers.
                self.require(not {"FromEmailAddress", "ReplyToAddresses"} & mail.keys())
                (job_id,) = [tag["Value"] for tag in mail["EmailTags"] if tag["Name"] == "job_id"]
                recipients = [one for listed in mail["Destination"].values() for one in listed]
                raw = base64.b64decode(mail["Content"]["Raw"]["Data"], validate=True)
                return Answer(200, {"MessageId": self.keep(job_id, recipients, raw)})
        return _ses(404, "UnknownOperationException", "")

    def _is_signed(self, call):
        """Signature Version 4, from its specification and not from botocore."""
        given = dict(re.findall(r"(\w+)=([^, ]+)", call.headers.get("Authorization", "")))
        stamp = call.headers["X-Amz-Date"]
        scope = f"{stamp[:8]}/eu-west-1/ses/aws4_request"
        canonical = [
            call.method,
            quote(call.path),
            call.target.partition("?")[2],
            *(f"{name}:{call.headers[name]}" for name in given["SignedHeaders"].split(";")),
            "",
            given["SignedHeaders"],
            hashlib.sha256(call.body).hexdigest(),
        ]
        digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
        signature = f"AWS4{self.key}".encode()
        for step in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{digest}"):
            signature = hmac.digest(signature, step.encode(), "sha256")
        return (given["Credential"], given["Signature"]) == (
            f"AKIDEXAMPLE/{scope}",
            signature.hex(),
        )


APIS = {stand_in.name: stand_in for stand_in in (Resend, Postmark, SendGrid, Mailgun, Ses)}


def only(*names):
    return pytest.mark.parametrize("api", names, indirect=True)


every_api = only(*PROVIDERS)
