"""How the benchmark is sized, summed up and printed."""

import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    rounds: int = 3
    share: float = 1.0

    def of(self, count, least=1):
        return max(round(count * self.share), least)

    def some(self, cases):
        """Of cases that run the same code, a smoke test takes the first."""
        return dict([*cases.items()][: self.of(len(cases))])


FULL = Size()
SMOKE = Size(rounds=1, share=0.002)


def interleaved(size, contenders, measure):
    """{contender: a result for each round}. Taking turns spreads the machine's moods over all."""
    results = {contender: [] for contender in contenders}
    for _ in range(size.rounds):
        for contender in contenders:
            results[contender].append(measure(contender))
    return results


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def spread(values, digits=0):
    """The median, and the range of the rounds."""
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:,.{digits}f} ({low:,.{digits}f}–{high:,.{digits}f})"


def ratio(ours, theirs):
    return f"{statistics.median(ours) / statistics.median(theirs):.2f}x"


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n### {title}\n")
    print("\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines), flush=True)
