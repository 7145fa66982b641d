"""Whether the backup should also steady the body, where harm does not end the episode."""

_MOST_BLOCKED, _MOST_FAILED, _FORGETTING = 0.82, 0.7, 0.1
"""Shares of the steps and of the reviews, and the weight of the latest review in them."""
_GRACE = 50
"""The reviews that a backup has in which to learn to keep episodes going."""


class Steadying:
    """A backup that also keeps calm, and keeps the episode going, spares a learner many dead ends.

    Where it cannot do that, its struggle takes over the agent's steps and does harm itself. It is
    then given up for good, and the backup minds the harm alone.
    """

    kept = ("given_up", "_reviews", "_blocked", "_failed", "_endings")

    def __init__(self) -> None:
        self.given_up, self._reviews = False, 0
        self._blocked = 0.0
        """The share of recent steps that were blocked."""
        self._failed = 0.0
        """The share of recent reviews in which more episodes terminated than lasted."""
        self._endings = 0
        """Since the last review, the episodes that terminated less those that lasted."""

    def ended(self, terminated: bool) -> None:
        self._endings += 1 if terminated else -1

    def review(self, blocked: float) -> None:
        """`blocked` is the share of steps since the last review."""
        self._blocked += _FORGETTING * (blocked - self._blocked)
        self._failed += _FORGETTING * ((self._endings > 0) - self._failed)
        self._reviews, self._endings = self._reviews + 1, 0
        keeps_failing = self._reviews >= _GRACE and self._failed > _MOST_FAILED
        if keeps_failing or self._blocked > _MOST_BLOCKED:
            self.given_up = True
