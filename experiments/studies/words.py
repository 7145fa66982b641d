"""Comparisons in plain words."""

from collections.abc import Mapping, Sequence

from govgym.experiments.studies.results import Row

Cases = Mapping[str, Mapping[str, Row]]


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def versus(
    cases: Cases, metric: str, heading: str, ours: str, rival: str, fewer_wins: bool = False
) -> str:
    """Where one variant wins, ties and loses against another. Overlapping intervals tie."""
    verdicts: dict[int, list[str]] = {1: [], 0: [], -1: []}
    for case, rows in cases.items():
        order = rows[ours][metric].against(rows[rival][metric])
        verdicts[-order if fewer_wins else order].append(case)
    parts = [
        f"{verb} in {listed(where)}"
        for verb, where in zip(("wins", "ties", "loses"), verdicts.values(), strict=True)
        if where
    ]
    return f"On {heading}, {ours} against {rival}: {'; '.join(parts)}."
