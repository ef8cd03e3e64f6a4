"""Programs in other languages log in at `acuse smtpd`, each in its own way, and send a mail."""

import json
import os
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.api.calls import key_for
from tests.support.ports import free_port
from tests.support.requirements import find, missing, need
from tests.support.smtpd import serving_smtp
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("sqlite")

FROM, TO, SUBJECT = "shop@acuse.example.com", "ana@example.com", "Factura nº 42"
SYMFONY = "/usr/share/php/Symfony/Component/Mailer/autoload.php"
RUBY = """
require "mail"
mail = Mail.new(from: ENV["FROM"], to: ENV["TO"], subject: ENV["SUBJECT"], body: "Hola")
mail.delivery_method :smtp, address: "127.0.0.1", port: ENV["PORT"].to_i,
  user_name: "app", password: ENV["KEY"], authentication: :login
mail.deliver!
"""
PHP = r"""
require getenv("SYMFONY");
$url = "smtp://app:" . getenv("KEY") . "@127.0.0.1:" . getenv("PORT");
$mail = (new Symfony\Component\Mime\Email())
    ->from(getenv("FROM"))->to(getenv("TO"))->subject(getenv("SUBJECT"))->text("Hola");
Symfony\Component\Mailer\Transport::fromDsn($url)->send($mail);
"""
POWERSHELL = """
$client = [Net.Mail.SmtpClient]::new("127.0.0.1", [int]$env:PORT)
$client.Credentials = [Net.NetworkCredential]::new("app", $env:KEY)
$mail = [Net.Mail.MailMessage]::new($env:FROM, $env:TO, $env:SUBJECT, "Hola")
$mail.DeliveryNotificationOptions = "OnFailure"
$client.Send($mail)
"""


@pytest.fixture
def door(site):
    with serving_smtp(site) as port:
        yield {"PORT": str(port), "KEY": key_for(site, "submit")}


def assert_it_arrives(site, smtp):
    wait_for(site.jobs)
    site.deliver()
    (mail,) = smtp.received
    assert (mail.recipients, site.jobs()[0].subject, mail.text.strip()) == ([TO], SUBJECT, "Hola")


def run(door, *command):
    given = {"FROM": FROM, "TO": TO, "SUBJECT": SUBJECT, "SYMFONY": SYMFONY, "LANG": "C.UTF-8"}
    # PowerShell would otherwise report its use to its maker, and look for a newer version.
    offline = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    environment = os.environ | door | given | offline
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


def test_rubys_mail(site, smtp, door):
    if subprocess.run([need("ruby"), "-rmail", "-e", ""], capture_output=True).returncode:
        missing("Ruby's mail is not installed")
    run(door, need("ruby"), "-e", RUBY)

    assert_it_arrives(site, smtp)


def test_symfony_mailer(site, smtp, door):
    if not Path(SYMFONY).is_file():
        missing("Symfony Mailer is not installed")
    run(door, need("php"), "-r", PHP)

    assert_it_arrives(site, smtp)


def test_dotnet(site, smtp, door):
    # Too large to install for each run of CI. tests/api/test_smtpd.py sends what it sends.
    powershell = find("pwsh") or pytest.skip("PowerShell is not installed")
    run(door, powershell, "-NoProfile", "-Command", POWERSHELL)

    assert_it_arrives(site, smtp)


def test_alertmanager(site, smtp, door):
    # Not installed for the tests, since its package starts a service.
    alertmanager = find("prometheus-alertmanager") or pytest.skip("Alertmanager is not installed")
    mail = {
        "from": FROM,
        "to": TO,
        "smarthost": f"127.0.0.1:{door['PORT']}",
        "auth_username": "app",
        "auth_password": door["KEY"],
        "require_tls": False,
        "headers": {"Subject": SUBJECT},
        "text": "Hola",
    }
    receivers = [{"name": "ana", "email_configs": [mail]}]
    config = {"route": {"receiver": "ana", "group_wait": "0s"}, "receivers": receivers}
    (site.folder / "alertmanager.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    site.start(
        alertmanager,
        "--config.file=alertmanager.yml",
        "--storage.path=alerts",
        "--cluster.listen-address=",
        f"--web.listen-address={address}",
    ).wait_for_output("Listening")

    def post_an_alert():
        alert, json_type = b'[{"labels": {"alertname": "Down"}}]', "application/json"
        url = f"http://{address}/api/v2/alerts"
        try:
            urllib.request.urlopen(urllib.request.Request(url, alert, {"Content-Type": json_type}))
        except OSError:
            return False
        return True

    wait_for(post_an_alert)
    assert_it_arrives(site, smtp)
