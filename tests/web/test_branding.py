import re

import pytest

from app.content.colours import contrast

pytestmark = pytest.mark.backend("sqlite")


def test_contrast_is_the_wcag_ratio():
    assert contrast("#000000", "#ffffff") == pytest.approx(21)
    assert contrast("#767676", "#ffffff") == pytest.approx(4.54, abs=0.01)


@pytest.mark.parametrize("colour", ["#2456d6", "#ffe600", "#000000", "#ffffff", "#777777"])
def test_any_brand_colour_gives_readable_buttons_and_links(site, colour):
    client = site.configure(BRAND_COLOR=colour).app.test_client()
    brand = dict(re.findall(r"--([\w-]+): (#\w+)", client.get("/brand.css").text))
    with client.get("/static/public.css") as sheet:
        light_page, _, _, dark_card = re.findall(r"--(?:page|card): (#\w+)", sheet.text)

    assert brand["brand"] == colour
    assert contrast(brand["on-brand"], colour) >= 4.5
    assert contrast(brand["link-on-light"], light_page) >= 4.5
    assert contrast(brand["link-on-dark"], dark_card) >= 4.5


def test_pages_carry_the_products_name_and_logo(site):
    site.configure(PRODUCT_NAME="Tom & Co", LOGO_URL="https://cdn.example.com/logo.png")

    page = site.app.test_client().get("/signup")

    assert 'src="https://cdn.example.com/logo.png" alt="Tom &amp; Co"' in page.text
    assert "https://cdn.example.com/logo.png" in page.headers["Content-Security-Policy"]


def test_the_files_that_browsers_and_crawlers_ask_for_exist(site):
    for path in ("/favicon.ico", "/robots.txt"):
        with site.app.test_client().get(path) as answer:
            assert answer.status_code == 200
