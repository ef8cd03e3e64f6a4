import re

from tests.accounts.visitor import ANA, Visitor, words


def test_a_used_link_frees_the_cooldown(site, member, next_link):
    for password in ("a second good password", "a third good password"):
        member.post("/forgot", email=ANA)
        member.post(next_link(), password=password)

    assert [job.status for job in site.jobs(kind="reset")] == ["sent", "sent"]
    assert member.log_in(password="a third good password").status_code == 200


def test_resend_says_whether_it_came_too_soon_and_nothing_of_the_account(site, member):
    seen = set()
    for address in (ANA, "nobody@example.com"):
        visitor, pages = Visitor(site), []
        for fields, seconds_after in (({}, 20), ({"resend": 1}, 45), ({"resend": 1}, 0)):
            pages.append(words(visitor.post("/forgot", email=address, **fields)))
            site.deliver()
            site.travel(seconds=seconds_after)
        first, early, later = pages
        assert "You asked" not in first + later
        assert re.search(r"less than a minute ago.* another in (40|[23]\d) s", early)
        assert "We have your new request" in later
        seen.add(re.sub(r"\d+ s|\S+@\S+", "", " ".join(pages)))

    assert len(seen) == 1
    assert len(site.jobs(kind="reset")) == 2


def test_forgot_offers_the_address_just_typed(member, ana):
    assert f'value="{ANA}"' not in ana.get("/forgot").text
    ana.log_in(password="not the password")

    assert f'value="{ANA}"' in ana.get("/forgot").text
    assert f'value="{ANA}"' in member.get("/forgot").text
