"""Returned mail, written for these tests in the forms that mail servers use."""

DEAD = "550 5.1.1 <{to}>: Recipient address rejected: User unknown"
BODY = "The words of the mail: user unknown, no such mailbox."


def quote(job):
    return (
        f"Received: by relay.example.net\nMessage-ID: {job.message_id}\nTo: {job.recipient}\n"
        f"From: mail@acuse.example.com\nSubject: Your code is 481516\n\n{BODY}\n"
    )


def multipart(report_type, fields, quoted, to="mail@acuse.example.com"):
    return (
        f"From: MAILER-DAEMON@relay.example.net\nTo: {to}\nSubject: Report\n"
        f"Content-Type: multipart/report; report-type={report_type}; boundary=B\n\n"
        f"--B\n\nThis is the mail system.\n--B\nContent-Type: message/{report_type}\n\n{fields}\n"
        f"--B\nContent-Type: message/rfc822\n\n{quoted}\n--B--\n"
    ).encode()


def notification(job, reply=DEAD, action="failed", failed=None, quoted=None, **envelope):
    failed = failed or job.recipient
    fields = (
        f"Reporting-MTA: dns; relay.example.net\n\nFinal-Recipient: rfc822; {failed}\n"
        f"Action: {action}\nStatus: {reply[4:9]}\n"
        f"Diagnostic-Code: smtp; {reply.format(to=failed)}\n"
    )
    quoted = quote(job) if quoted is None else quoted
    return multipart("delivery-status", fields, quoted, **envelope)


def free_text(job, words, sender="MAILER-DAEMON@relay.example.net", subject="failure notice"):
    words = words.format(to=job.recipient)
    head = f"From: {sender}\nSubject: {subject}\nIn-Reply-To: {job.message_id}\n"
    return f"{head}\n{words}\n\n--- Below this line is a copy of it.\n\n{quote(job)}".encode()


def sent(site, to="ana@example.com"):
    job = site.send(to=to)
    site.deliver()
    return site.job(job)
