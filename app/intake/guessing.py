"""Tells account mail by its subject, in English, Spanish, German, French, Portuguese and Italian.

A miss is harmless, but other mail that is taken for a reset gets one hour to leave. So the words
of a notice, an order or a promotion rule a subject out.
"""

import re
import unicodedata

from app.content.codes import hide_codes


def _any_of(*lines: str) -> re.Pattern[str]:
    """Stems, without accents. One may lie inside a longer word, and `_` stands for a space."""
    return re.compile("|".join(" ".join(lines).split()).replace("_", " "))


_PASSWORD = _any_of("passwor kennwort contrasena mot_de_passe senha palavra_passe _clave_")
_ACCOUNT = _any_of("account cuenta konto _compte_ _conta_")
_ADDRESS = _any_of("mail corre(i)?o courriel ad+ress direccion endereco indirizzo")
_SIGNUP = _any_of(
    "regist sign(ing)?_?up inscri iscri cadastr _cr[ei]a.*_(account|cuenta|compte|conta)"
)
_CODE = _any_of("code_ codigo_ codice_ link_ enlace_ _lien_ ligacao_ _pin_ token_")
_HOW_TO = _any_of("instru istruzioni anleitung anweisung")
_RESET = _any_of(
    "reset recover forgot _lost_ restabl restaur recuper reinici olvid vergessen wiederherstell",
    "wieder_her_ rucksetz ruckzusetz setz.*_zuruck reinitialis oubli _perd(u|id) renouvel redefin",
    "_repor_ reposic esquec reimpost ripristin dimentic",
)
_CHOOSE = _any_of(
    "_change_(your|pass) _choose _cambi(a|ar|are|e)_ _andern_ _(change|modifie)[rz]_",
    "_alter(ar|e|ando)_",
    "_(new|neue.?|nueva|nouveau|nu?ova)_(pass|kennw|contras|mot_|senha|palavra)",
)
# Alone, "Password change" is as likely a notice.
_A_CHANGE = _any_of("_chang(e|ing|ement)_ _cambio_ anderung_ _alteracao_ _modifica(tion)?_")
_VERIFY = _any_of(
    "verif confirm conferm bestatig aktivier freischalt convalid _valid(a[tc]|ar?_|e[rz]?_)",
    "_activ(at|aci|aca|ar_|e[rz]_) _activ[ae]_(tu|su|ton|a)_ _at+iv(a|e|are?|azione|acao)_",
)
_FINISH = _any_of("_(complet[ea][rz]?|finish|finali[sz][ea][rz]?|conclua)_ _abschliessen_")
_LOGIN = _any_of(
    "sign_?in_ log_?(in|on) anmeld einlog inici.*_ses+(ion|ao) ac+es+o_ acced de_entrada _entrar",
    "connexion connecter connessione",
)
_SECURING = _any_of("aut+h?enti _acces+_ zugangs securit seguridad sicherheits seguranca sicurezza")
_TWO_STEPS = _any_of("2fa mfa (two|2)_(factor|step) zwei_faktor (deux|dos|doble|dois|due)_[fp]a")
_ONE_TIME = _any_of("one_time single_use magi[cq] solo_uso uso_unico einmal usage_unique monouso")
# Whole phrases that need no second word: "Sign in to Acme", "Your code is 482913".
_TO_SIGN_IN = _any_of(
    "^_(sign|log)_?in_to_ ^_inici(a|ar|e)_sesion_en_ ^_connectez_vous ^_accedi_a ^_bei_.*_anmelden",
    "_your_(\\w+_)?otp_ _otp_(for|code|is)_",
    "_(your|tu|su|ihr|dein|votre|seu|tuo)_(\\w+_)?(pass)?cod(e|igo|ice)_($|ist?_|es?t?_|lautet|\\d)",
)
# "Your password was reset" is a notice, and "A reset was requested" is none.
_HAS_HAPPENED = _any_of(
    "_(was|been|is_now|wurde|etee|sido|foi|stat[ao]|se_ha)_ succes exito erfolg reussi sucesso",
    "_(chang|verifi|confirm|activat|updat|enabl|disabl|add|remov|fail|complet|sav)ed_ _complete_$",
    "_(cambi|verific|confirm|conferm|a[ct]+iv|alter|reimpost|recuper|valid|complet)a[dt][ao]_",
    "_(restablec|redefin)i[do]",
    "_(verifi|confirm|reinitialis|activ|valid|modifi)ee_ _d[ei]s?a[ckt]+iv",
    "_(bestatigt|aktiviert|verifiziert|geandert|zuruckgesetzt)_ _(codes|codigos|codici)_",
)
_ASKS = _any_of("request solicit angefordert demand richiest please por_favor bitte veuillez")
_OTHER_BUSINESS = _any_of(
    "_orders?_ pedido bestell commande ordine payment _pago_ zahlung paiement pagament invoice",
    "factur rechnung booking reserv buchung prenot _tickets?_ _ship deliver liefer livraison envio",
    "entrega spedizion promo discount descuento desconto rabatt gutschein sconto coupon _gift",
    "referral _event webinar meeting delet elimin losch suppr exclu",
    "_track seguimiento rastre _suivi_ _code_review _door_",
)
_DISCUSSION = _any_of("^_(re|fwd?|aw)_(?!confirm|verif) _(pr|issue|ticket)_\\d")
# An app's tag, and names such as `acme/login-service`.
_NO_WORDS = re.compile(r"\[[^\[\]]*\]|(?<!\S)\S*[/@]\S*")
_LONGEST_READ = 200


def guess_kind(subject: str) -> str | None:
    text = _words_of(subject[:_LONGEST_READ])

    def has(*any_of: re.Pattern[str]) -> bool:
        return any(stems.search(text) for stems in any_of)

    if has(_DISCUSSION) or (has(_HAS_HAPPENED) and not has(_ASKS)):
        return None
    if has(_PASSWORD) and (has(_RESET, _CHOOSE) or (has(_A_CHANGE) and has(_ASKS, _HOW_TO))):
        return "reset"
    if has(_OTHER_BUSINESS):
        return None
    if has(_RESET) and has(_ACCOUNT, _CODE) and not has(_VERIFY):
        return "reset"
    if has(_CODE) and has(_LOGIN, _SECURING, _TWO_STEPS, _ONE_TIME):
        return "sign_in"
    if has(_VERIFY) and has(_ADDRESS, _ACCOUNT, _SIGNUP, _CODE, _HOW_TO):
        return "verification"
    if has(_FINISH) and has(_SIGNUP):
        return "verification"
    if (has(_LOGIN) and has(_HOW_TO, _TWO_STEPS)) or (has(_ONE_TIME) and has(_PASSWORD)):
        return "sign_in"
    # Without its code, "Your code: QWERTY" ends where the phrase does.
    without_code = _words_of(hide_codes(subject[:_LONGEST_READ]))
    return "sign_in" if has(_TO_SIGN_IN) or _TO_SIGN_IN.search(without_code) else None


def _words_of(subject: str) -> str:
    """In lower case, without accents, and each between spaces."""
    plain = unicodedata.normalize("NFKD", _NO_WORDS.sub(" ", subject)).casefold()
    # Only its accent tells the French "activé" from a command, so it becomes "activee".
    plain = re.sub(r"e\u0301(?!\w)", "ee", plain)
    words = re.findall(r"\w+", re.sub("[\u0300-\u036f]", "", plain))
    return f" {' '.join(words)} "
