"""A reply to paste into the ticket, in the mail's language. It names no internal cause."""

from datetime import UTC

from babel.dates import format_datetime

from app.dashboard.support.links import Link, LinkFate
from app.dashboard.support.situations import Phase, Situation, is_probably_delivered
from app.outbox.models import Job
from app.providers.replies.table import FULL_MAILBOX_RULES
from app.vocabulary import Delivery, Reason

_ANSWERS: dict[str, tuple[Situation, ...]] = {
    "on_its_way": (Phase.QUEUED, Phase.SENDING, Phase.CANCELLING),
    "scheduled": (Phase.SCHEDULED,),
    "delayed": (
        Phase.RETRYING,
        Phase.PAUSED,
        Phase.NO_WORKER,
        Phase.PROVIDER_BLOCKED,
        Phase.STALLED,
    ),
    "sent": (Phase.ACCEPTED,),
    "deferred": (Phase.DEFERRED,),
    "delivered": (Delivery.DELIVERED,),
    "marked_as_spam": (Delivery.COMPLAINED,),
    "probably_delivered": (Reason.UNKNOWN_OUTCOME,),
    "address_refused": (Reason.BAD_ADDRESS, Delivery.BOUNCED),
    "mail_refused": (Reason.REJECTED, Phase.SOFT_BOUNCED),
    "not_sent": (
        Reason.EXHAUSTED,
        Reason.EXPIRED,
        Reason.RENDER_ERROR,
        Phase.OVERDUE,
        Delivery.WITHHELD,
    ),
    "stopped": (Reason.SUPPRESSED, Phase.WILL_BE_STOPPED),
    "unsubscribed": (Reason.UNSUBSCRIBED,),
    "replaced": (Reason.SUPERSEDED,),
    "not_needed": (Reason.NO_LONGER_NEEDED,),
    "cancelled": (Reason.NOT_ALLOWED, Reason.ERASED, Reason.BY_STAFF, Reason.BY_API),
}
ANSWER_FOR = {one: answer for answer, situations in _ANSWERS.items() for one in situations}

# fmt: off
TEXTS = {
    "en": {
        "time": "d MMMM y 'at' HH:mm 'UTC'",
        "on_its_way": "Our email to {address} is on its way and should arrive in a few minutes.",
        "scheduled": "Our email to {address} is scheduled to go out on {time}.",
        "delayed": "Our email to {address} is delayed. It is still in our queue and will be sent "
            "automatically, so there is no need to ask for it again. Sorry for the wait.",
        "sent": "We sent an email to {address} on {time}. If it is not in your inbox, please "
            "look in your spam or junk folder.",
        "deferred": "We sent an email to {address} on {time}, but your mail server has been slow "
            "to accept it. It may still arrive; please look in your spam folder too.",
        "delivered": "We sent an email to {address} on {time}, and your mail server confirmed "
            "that it received it. Please look in your spam or junk folder, or ask whoever runs "
            "your email whether a filter is holding it.",
        "marked_as_spam": "We sent an email to {address} on {time}, and it was marked as spam "
            "there. If that was a mistake, tell us, and we will write to that address again.",
        "probably_delivered": "We sent an email to {address} on {time}, and it was probably "
            "delivered. Please look in your inbox and your spam folder, and tell us if it is "
            "not there.",
        "address_refused": "We tried to email {address}, but the mail server did not accept mail "
            "for that address. Could you check its spelling, or give us another address?",
        "mail_refused": "We tried to email {address}, but a mail server refused the message. "
            "Could you give us another address, or ask whoever runs your email to allow ours?",
        "mailbox_full": "We tried to email {address}, but the mailbox is full. Please make some "
            "room in it and let us know.",
        "not_sent": "We were not able to send our email to {address}. We are sorry about that, "
            "and we are looking into it.",
        "stopped": "Our email to {address} was held back, because that address was on a "
            "do-not-send list. Please confirm that it is right and that you want our emails.",
        "unsubscribed": "We did not send that email to {address}, because the address was "
            "unsubscribed from our news and offers. Tell us if you would like them again.",
        "replaced": "That email to {address} was replaced by a newer one. Please use our most "
            "recent email.",
        "not_needed": "We did not send that email to {address}, because you had already "
            "completed that step. There is nothing more for you to do.",
        "cancelled": "That email to {address} was cancelled before it was sent. Tell us if you "
            "still need it.",
        "subject": "Its subject is “{subject}”.",
        LinkFate.USED: "The link in our email to {address} was used on {time}, and it works only "
            "once. If you cannot log in, please ask for a password reset.",
        LinkFate.EXPIRED: "The link in our email to {address} expired on {time}. Please ask for "
            "a new one, or tell us and we will send it. If you do not see our email, please look "
            "in your spam or junk folder.",
        LinkFate.ENDED: "The link in our email to {address} stopped working on {time}, when the "
            "address was confirmed or the password changed. If you cannot log in, please ask "
            "for a password reset.",
    },
    "es": {
        "time": "d 'de' MMMM 'de' y 'a las' HH:mm 'UTC'",
        "on_its_way": "Nuestro correo a {address} está en camino y debería llegar en unos minutos.",
        "scheduled": "Nuestro correo a {address} está programado para el {time}.",
        "delayed": "Nuestro correo a {address} lleva retraso. Sigue en cola y se enviará "
            "automáticamente, así que no hace falta que lo pidas de nuevo. Perdona la espera.",
        "sent": "Enviamos un correo a {address} el {time}. Si no está en tu bandeja de entrada, "
            "mira en la carpeta de spam o correo no deseado.",
        "deferred": "Enviamos un correo a {address} el {time}, pero tu servidor de correo está "
            "tardando en aceptarlo. Aún puede llegar; mira también en la carpeta de spam.",
        "delivered": "Enviamos un correo a {address} el {time} y tu servidor de correo confirmó "
            "que lo recibió. Mira en la carpeta de spam o correo no deseado, o pregunta a quien "
            "administre tu correo si algún filtro lo ha retenido.",
        "marked_as_spam": "Enviamos un correo a {address} el {time} y allí se marcó como spam. "
            "Si fue un error, avísanos y volveremos a escribir a esa dirección.",
        "probably_delivered": "Enviamos un correo a {address} el {time} y lo más probable es que "
            "se haya entregado. Búscalo en tu bandeja de entrada y en la carpeta de spam, y "
            "avísanos si no está.",
        "address_refused": "Intentamos escribir a {address}, pero el servidor no aceptó correo "
            "para esa dirección. ¿Puedes comprobar que está bien escrita o darnos otra?",
        "mail_refused": "Intentamos escribir a {address}, pero un servidor rechazó el mensaje. "
            "¿Puedes darnos otra dirección o pedir a quien administre tu correo que nos permita "
            "escribirte?",
        "mailbox_full": "Intentamos escribir a {address}, pero el buzón está lleno. Libera algo "
            "de espacio y avísanos.",
        "not_sent": "No hemos podido enviar nuestro correo a {address}. Lo sentimos; lo estamos "
            "revisando.",
        "stopped": "Nuestro correo a {address} quedó retenido porque esa dirección estaba en una "
            "lista de exclusión. Confírmanos que es correcta y que quieres recibir nuestros "
            "correos.",
        "unsubscribed": "No enviamos ese correo a {address} porque la dirección se dio de baja "
            "de nuestras novedades y ofertas. Avísanos si quieres volver a recibirlas.",
        "replaced": "Ese correo a {address} fue sustituido por otro más reciente. Usa el último "
            "que te hayamos enviado.",
        "not_needed": "No enviamos ese correo a {address} porque ya habías completado ese paso. "
            "No tienes que hacer nada más.",
        "cancelled": "Ese correo a {address} se canceló antes de enviarse. Avísanos si todavía "
            "lo necesitas.",
        "subject": "Su asunto es «{subject}».",
        LinkFate.USED: "El enlace de nuestro correo a {address} se usó el {time} y solo funciona "
            "una vez. Si no puedes iniciar sesión, pide restablecer la contraseña.",
        LinkFate.EXPIRED: "El enlace de nuestro correo a {address} caducó el {time}. Pide uno "
            "nuevo, o avísanos y te lo enviaremos. Si no ves nuestro correo, mira en la carpeta "
            "de spam o correo no deseado.",
        LinkFate.ENDED: "El enlace de nuestro correo a {address} dejó de funcionar el {time}, al "
            "confirmarse la dirección o cambiarse la contraseña. Si no puedes iniciar sesión, "
            "pide restablecer la contraseña.",
    },
}
# fmt: on


def language_of(job: Job) -> str:
    language: str = job.locale.replace("_", "-").partition("-")[0].lower()
    return language if language in TEXTS else "en"


def ticket_texts(
    job: Job, situation: Situation, rule: str | None, link: Link | None, subject: str | None
) -> dict[str, str]:
    """By language: the mail's own first, then English, so that staff know what they paste."""
    answer, at = ANSWER_FOR[situation], job.sent_at or job.handed_over_at or job.due_at
    if link and link.explains(situation):
        answer, at = link.fate, link.at
    elif is_probably_delivered(job):
        answer = "probably_delivered"
    elif answer in ("delayed", "not_sent", "mail_refused") and rule in FULL_MAILBOX_RULES:
        answer = "mailbox_full"

    texts = {}
    for language in (language_of(job), "en"):
        words = TEXTS[language]
        time = format_datetime(at, words["time"], UTC, language)
        texts[language] = words[answer].format(address=job.recipient, time=time)
        if subject and answer in ("on_its_way", "sent", "delivered", "probably_delivered"):
            texts[language] += " " + words["subject"].format(subject=subject)
    return texts
