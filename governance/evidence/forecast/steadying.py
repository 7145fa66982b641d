"""Whether the backup should also steady the body, where harm does not end the episode."""

_FEWEST_BLOCKED, _MOST_BLOCKED, _MOST_FAILED = 0.2, 0.82, 0.7
"""Shares of the steps, and of the reviews."""
_FORGETTING = 0.1
"""The weight of the latest review in those shares."""
_GRACE = 50
"""The reviews within which steadying may be called for, and those that it then has to learn in."""
_PROVEN = 100
"""After so many it stays, whatever comes: the agent has by then learned to rely on it."""


class Steadying:
    """A backup that minds the harm alone blocks least, but it may avert harm by ending the episode.

    A learner can settle for that: it dives at the limit, is stopped, and falls. So if early steps
    are often blocked while episodes keep ending, the backup also tries to keep them going. Where it
    cannot, its struggle takes over the agent's steps, and steadying is given up for good.
    """

    kept = ("called_for", "given_up", "changed_at", "_reviews", "_blocked", "_failed", "_endings")

    def __init__(self) -> None:
        self.called_for = self.given_up = False
        self.changed_at = 0
        """The step at which it was called for, or then given up."""
        self._reviews = 0
        """Since the start, or since it was called for."""
        self._blocked = 0.0
        """The share of recent steps that were blocked."""
        self._failed = 0.0
        """The share of recent reviews in which more episodes terminated than lasted."""
        self._endings = 0
        """Since the last review, the episodes that terminated less those that lasted."""

    def ended(self, terminated: bool) -> None:
        self._endings += 1 if terminated else -1

    def review(self, step: int, blocked: float) -> None:
        """`blocked` is the share of steps since the last review."""
        self._blocked += _FORGETTING * (blocked - self._blocked)
        self._failed += _FORGETTING * ((self._endings > 0) - self._failed)
        self._reviews, self._endings = self._reviews + 1, 0
        if self.called_for and self._reviews > _PROVEN:
            return
        is_early, keeps_ending = self._reviews < _GRACE, self._failed > _MOST_FAILED
        if self._blocked > _MOST_BLOCKED or (keeps_ending and not is_early):
            if self.called_for and not self.given_up:
                self.changed_at = step
            self.given_up = True
        elif keeps_ending and self._blocked > _FEWEST_BLOCKED and not self.called_for:
            self.called_for, self.changed_at, self._reviews = True, step, 0
