"""What every source of evidence offers the Parliament."""

from collections.abc import Callable
from typing import Any

from govgym.governance.compiled import Array, Rebinding
from govgym.governance.floor import Floor


class Source(Rebinding):
    """As it stands, a source that knows nothing: only rules, members and contracts govern."""

    name = "rule"
    guarantee = (
        "your rule, members and contracts alone. What they forbid is blocked, as long as they "
        "allow some option."
    )
    budgeted = False
    """Whether it gives a risk that Safety weighs against the state's least and the risk budget."""
    by_option = False
    """Whether each option costs so much that `assess_options` is asked only for those needed."""
    watches = False
    needs_harm = False
    self_binding = False
    commitments: tuple[str, ...] = ()

    def is_needed(self) -> bool:
        """Whether `assess` has work to do on each step."""
        return False

    def live(self, floor: Floor) -> dict[str, Array]:
        """Evidence arrays that the env itself keeps current."""
        return {}

    def begin(self, floor: Floor, lanes: Array | slice) -> None:
        """These lanes were just reset."""

    def assess(self, floor: Floor) -> None:
        """Fill in the evidence for the present state."""

    def assess_options(self, floor: Floor, lane: int, options: list[int], obs: Any) -> None:
        """Fill in the risk of some options."""

    def observe(self, floor: Floor) -> None:
        """See the step's outcome, if it `watches`."""

    def wake(self) -> None:
        """The env has reported its first cost."""

    def cause(self, number: int) -> str:
        """The reason for a risk, by its number in `floor.causes`."""
        return ""

    def respect(self, bans: Callable[[], Array]) -> None:
        """The options that are struck out in every state, [lanes, options], have changed."""

    def is_safe_without(self, banned: Array) -> bool | None:
        """Whether no state gets riskier when these options are gone; None if it cannot tell."""
        return None

    def state(self) -> dict[str, Array]:
        """What it has learned."""
        return {}

    def restore(self, state: dict[str, Array]) -> None:
        """Take back what `state` gave, or with nothing, forget everything."""
