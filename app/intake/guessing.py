"""Tells account mail by its subject, in English, Spanish, German, French, Portuguese and Italian.

A miss is harmless, but other mail that is taken for a reset gets one hour to leave. So the words
of a notice, an order or a promotion rule a subject out.
"""

import re
import unicodedata


def _any_of(*lines: str) -> re.Pattern[str]:
    """Stems, without accents. One may lie inside a longer word, and `_` stands for a space."""
    return re.compile("|".join(" ".join(lines).split()).replace("_", " "))


_PASSWORD = _any_of("passwor kennwort contrasena mot_de_passe senha palavra_passe _clave_")
_ACCOUNT = _any_of("account cuenta konto _compte_ _conta_")
_ADDRESS = _any_of("mail correo courriel regist sign_?up inscri iscri cadastr identi")
_CODE = _any_of("code_ codigo_ codice_ link_ enlace_ _lien_ _pin_ token_")
_HOW_TO = _any_of("instru istruzioni anleitung anweisung")
_RESET = _any_of(
    "reset recover forgot _lost_ restabl recuper reinici olvid zuruck wiederherstell wieder_her_",
    "vergessen reinitialis oubli redefin repor_ reposic esquec reimpost ripristin dimentic",
)
_CHOOSE = _any_of("_change_your _choose _cambiar?_(tu|su|la)_ _andern _change[rz]_ _alter(ar|e)_")
_VERIFY = _any_of(
    "verif confirm conferm bestatig activa activate _activer?z?_ aktivier _at+iv valid"
)
_SIGN_IN = _any_of(
    "sign_?in log_?in log_on aut+h?enti 2fa two_(factor|step) sesion acces+o anmeld einlog",
    "connexion connecter connessione acced entrada entrar _access_ _acces_ zugangs",
    "security seguridad sicherheits securite seguranca sicurezza",
)
_ONE_TIME = _any_of("one_time single_use magi[cq] solo_uso uso_unico einmal usage_unique monouso")
_SIGN_IN_ALONE = _any_of(
    "^_(sign|log)_?in_to_ ^_inicia_sesion_en_ ^_connectez_vous ^_accedi_a _your_(\\w+_)?otp_",
    "_otp_(for|code|is)_ _(your|tu|su|ihr|dein|votre|seu|tuo)_(\\w+_)?(pass)?cod(e|igo|ice)_"
    "($|is_|es_|ist_|lautet_|est_|e_|\\d)",
)
_SOMETHING_ELSE = _any_of(
    # It has happened: "Your password was reset".
    "_(was|been|now|wurde|ete|sido|foi|stat[ao]|se_ha)_ succes exito erfolg reussi sucesso",
    "_(chang|verifi|confirm|activat|updat|enabl|disabl|add|remov|fail|complet)ed_",
    "_(cambi|verific|confirm|conferm|a[ct]+iv|alter|reimpost|recuper)a[dt][ao]_",
    "_(restablec|redefin)id _(verifi|confirm|reinitialis)ee_ _(de|des|dis)a[ckt]+iv",
    "_(bestatigt|aktiviert|verifiziert|geandert|zuruckgesetzt)_",
    # It is about something else: "Confirm your order".
    "order pedido bestell commande ordine _pay pago zahlung paiement pagament invoice factur",
    "rechnung booking reserv buchung prenot ticket _ship deliver promo discount descuento desconto",
    "rabatt gutschein sconto coupon gift referral _re_ _fwd?_ delet elimin losch suppr exclu",
)
# An app's tag, and names such as `acme/login-service`.
_NO_WORDS = re.compile(r"\[[^\[\]]*\]|(?<!\S)\S*[/@]\S*")
_LONGEST_READ = 200


def guess_kind(subject: str) -> str | None:
    plain = unicodedata.normalize("NFKD", _NO_WORDS.sub(" ", subject[:_LONGEST_READ])).casefold()
    words = re.findall(r"\w+", re.sub("[\u0300-\u036f]", "", plain))
    text = f" {' '.join(words)} "

    def has(*any_of: re.Pattern[str]) -> bool:
        return any(stems.search(text) for stems in any_of)

    if has(_SOMETHING_ELSE):
        return None
    if (has(_RESET) and has(_PASSWORD, _ACCOUNT)) or (has(_CHOOSE) and has(_PASSWORD)):
        return "reset"
    if (has(_SIGN_IN) and has(_CODE)) or (has(_ONE_TIME) and has(_CODE, _PASSWORD)):
        return "sign_in"
    if has(_VERIFY) and has(_ADDRESS, _ACCOUNT, _CODE, _HOW_TO):
        return "verification"
    return "sign_in" if has(_SIGN_IN_ALONE) else None
