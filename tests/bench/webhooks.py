"""A drain with one endpoint that takes every event, beside one with none."""

from tests.bench.figures import interleaved, percentile, ratio, spread, table
from tests.bench.sink import LOCAL, RECEIVER, Sink
from tests.bench.systems import Acuse


def drain(servers, connections, count, *, has_endpoint):
    """The rate between the first tenth and the last, how far each event was behind, and the PSS."""
    first, last = count // 10, count * 9 // 10
    with Sink(LOCAL) as sink, Sink(RECEIVER) as app, Acuse(servers, sink, connections) as system:
        if has_endpoint:
            system.site.configure(WEBHOOKS_ALLOW_PRIVATE="true")
            assert system.site.cli("webhook", "add", f"http://127.0.0.1:{app.port}").exit_code == 0
        system.fill(count)
        system.start()
        mails = sink.wait_for(count)
        megabytes = system.megabytes()
        events = dict(app.wait_for(count)) if has_endpoint else dict(mails)
    behind = [events[to] - arrived for to, arrived in mails]
    return (last - first) / (mails[last][1] - mails[first][1]), behind, megabytes


def webhooks(servers, size):
    connections, count = size.of(32, least=2), size.of(10_000, least=10)
    results = interleaved(
        size, (False, True), lambda has: drain(servers, connections, count, has_endpoint=has)
    )
    rates = {has: [rate for rate, *_ in rounds] for has, rounds in results.items()}
    rows = [
        (
            int(has),
            spread(rates[has]),
            ratio(rates[False], rates[has]),
            *(
                spread([percentile(behind, share) for _, behind, _ in rounds], 1)
                for share in (0.5, 1)
            ),
            spread([megabytes for *_, megabytes in rounds]),
        )
        for has, rounds in results.items()
    ]
    header = ("endpoints", "mails a second", "time against none", "behind, p50, s", "most, s")
    table("Webhooks: local, 32 connections", (*header, "PSS, MB"), rows)
