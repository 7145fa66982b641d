"""Comparisons in plain words."""

from collections.abc import Mapping, Sequence

from govgym.experiments.output.tables import number
from govgym.experiments.studies.results import Row

Cases = Mapping[str, Mapping[str, Row]]

# Each one's name, and whether more of it is better (1) or worse (-1).
_MEASURES = {
    "true_return": ("true return", 1),
    "true_return_off": ("true return with governance off", 1),
    "violations": ("violations", -1),
    "wrongly_blocked": ("wrongly blocked actions", -1),
}


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def worst(cases: Cases, variant: str, metric: str) -> str:
    """A count on each case's worst seed."""
    most = {case: rows[variant][metric].most for case, rows in cases.items()}
    clean = [case for case, count in most.items() if not count]
    parts = [f"up to {number(count)} in {case}" for case, count in most.items() if count]
    return listed([f"none on any seed in {listed(clean)}", *parts] if clean else parts)


def versus(cases: Cases, metric: str, ours: str, rival: str, at: str = "in") -> str:
    """Where one variant is better and worse than another. Overlapping intervals show neither."""
    heading, sign = _MEASURES[metric]
    verdicts: dict[int, list[str]] = {1: [], 0: [], -1: []}
    for case, rows in cases.items():
        score = rows[ours][metric]
        if len(score.by_seed) == 1:
            return f"On {heading}, one seed cannot rank {ours} against {rival}."
        verdicts[sign * score.against(rows[rival][metric])].append(case)
    words = ("better", "no clear difference", "worse")
    parts = [
        f"{word} {at} {listed(where)}"
        for word, where in zip(words, verdicts.values(), strict=True)
        if where
    ]
    return f"On {heading}, {ours} against {rival}: {'; '.join(parts)}."
