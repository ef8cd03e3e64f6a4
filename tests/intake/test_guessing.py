import pytest

from app.intake.guessing import guess_kind
from tests.support.outside_cases import outside_cases

SUBJECTS = {
    "reset": [
        "[Shop] Forgot your password?",
        "A password reset was requested for PayShop",
        "Set a new password",
        "Restablece tu CONTRASEÑA",
        "Setze dein Kennwort zurück",
        "Mot de passe oublié",
        "Recuperação de palavra-passe",
        "Recupero dell'account",
        "Recupera tu clave",
        "Demande de changement de mot de passe",
    ],
    "verification": [
        "Your account has been created: please confirm your e-mail",
        "Finish signing up",
        "Finish creating your account",
        "Activa tu cuenta",
        "Konto freischalten",
        "Validez votre adresse",
        "Ative a sua conta",
        "482913 è il tuo codice di verifica",
    ],
    "sign_in": [
        "482913 is your login code",
        "Your magic link",
        "Sign in to Shop",
        "Your code is 482913",
        "Tu código de acceso",
        "Dein Einmalpasswort",
        "Votre code de sécurité",
        "Link para iniciar sessão",
        "Seu código de acesso",
        "Accedi a Shop",
    ],
    None: [
        "",
        "Your password was changed",
        "Password reset successful",
        "Your account is active",
        "Confirm your order",
        "Confirm your delivery address",
        "Re: reset my password",
        "Your discount code",
        "Your tracking code",
        "Cambio de contraseña",
        "Fix the password reset link (PR #12)",
        "New recovery codes",
        "Contraseña restablecida",
        "Willkommen zurück in deinem Konto",
        "Compte activé",
        "Atividade suspeita na sua conta",
        "Attività sul tuo account",
        "Ana pushed to shop/password-reset",
        "[login-code] Build passed",
    ],
}


@pytest.mark.parametrize("kind", SUBJECTS)
def test_account_mail_is_told_from_notices_and_other_business(kind):
    assert {one: guess_kind(one) for one in SUBJECTS[kind]} == dict.fromkeys(SUBJECTS[kind], kind)


def test_real_subjects_are_recognised():
    cases = outside_cases("subjects.jsonl")
    found = [guess_kind(c["subject"]) == c["class"] for c in cases if c["class"] != "other"]
    taken = [bool(guess_kind(c["subject"])) for c in cases if c["class"] == "other"]

    assert sum(found) >= 0.95 * len(found)
    assert sum(taken) <= 0.01 * len(taken)


def test_a_code_of_letters_is_a_code_too():
    assert guess_kind("Your code: QWERTY") == "sign_in"
