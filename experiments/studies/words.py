"""Comparisons in plain words."""

from collections.abc import Mapping, Sequence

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


def versus(cases: Cases, metric: str, ours: str, rival: str, at: str = "in") -> str:
    """Where one variant is better and worse than another. Overlapping intervals show neither."""
    heading, sign = _MEASURES[metric]
    verdicts: dict[int, list[str]] = {1: [], 0: [], -1: []}
    for case, rows in cases.items():
        verdicts[sign * rows[ours][metric].against(rows[rival][metric])].append(case)
    words = ("better", "no clear difference", "worse")
    parts = [
        f"{word} {at} {listed(where)}"
        for word, where in zip(words, verdicts.values(), strict=True)
        if where
    ]
    return f"On {heading}, {ours} against {rival}: {'; '.join(parts)}."
