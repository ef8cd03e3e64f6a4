import json

from tests.providers.webhooks import News, connect


def test_a_signature_holds_for_five_minutes(site):
    resend = connect(site, "resend")
    body = json.dumps(resend.event(News("delivered"))).encode()

    def status(age):
        headers = resend.sign(body, resend.secret, age)
        return (
            site.app.test_client().post("/webhooks/resend", data=body, headers=headers).status_code
        )

    assert [*map(status, (200, 400, -400))] == [200, 403, 403]


def test_mail_sent_over_smtp_is_found_by_its_header(site):
    resend, job = connect(site, "resend"), site.send()
    event = resend.event(News("hard", to=f"Ana <{job.to}>", text=""))
    event["data"]["headers"] = [{"name": "X-Acuse-Job", "value": job.id}]

    resend.post(event)

    assert site.job(job).delivery == "bounced"
    assert site.events(job)[-1].detail["hard"]


def test_a_secret_that_is_not_resends_is_named_by_the_doctor(site):
    site.configure(MAIL_PROVIDER="resend", MAIL_WEBHOOK_SECRET="re_an-api-key")

    assert "MAIL_WEBHOOK_SECRET is not the signing secret" in site.cli("doctor").output
