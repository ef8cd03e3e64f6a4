import pytest

from app.content.codes import hide_codes, hide_codes_in_file_name

CODES = [
    *("482913", "482 913", "4 8 2 9", "48-29-13", "G-482913", "K7F 2PQ", "４８２９１３", "٤٨٢٩١٣"),
    *("QWERTY", "QSBW-BTSH", "ABC DEF", "ЖЦУКЕН", "aBcDeF", "bxyz-abcd-efgh", "p@ss!word"),
    "fmkoa-tuqer",
]


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize(
    "line", ["{} is yours", "Käytä ({}) nyt.", "您的验证码是{}，请勿泄露", "รหัส{}"]
)
def test_a_code_is_hidden_by_its_form_in_any_language(line, code):
    assert hide_codes(line.format(code)) == line.format("[hidden]")


@pytest.mark.parametrize(
    "line",
    [
        *("{} is your Shop code", "Tu código es {}", "Your code is {}. Hurry", "Kod: {}", "Код {}"),
        *("Tu clave es {}", "Uw wachtwoord is {}", "Ваш пароль {}"),
    ],
)
def test_a_code_in_small_letters_is_hidden_by_its_place(line):
    assert hide_codes(line.format("qwerty")) == line.format("[hidden]")


@pytest.mark.parametrize(
    "line",
    [
        "[shop.example] Bitte bestätige deine E-Mail-Adresse",
        "Welcome to GitHub, Ana! Your 2FA is on",
        "Your CSV export is ready for ana@example.com",
        "Open https://shop.example.com/[hidden]",
        "ご注文ありがとうございます",
    ],
)
def test_ordinary_words_stay(line):
    assert hide_codes(line) == line


def test_a_file_keeps_its_ending():
    assert hide_codes_in_file_name("code 482913.pdf") == "code [hidden].pdf"
