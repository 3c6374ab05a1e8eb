"""Tells a part that a server never offers from one that has failed. A refusal looks the same for both."""

from collections.abc import Mapping

from cds_service.fhir_client.errors import RefusedError
from cds_service.records.parts import Part
from models.chart.measures import DAY

WITHDRAWN_AFTER_DAYS = 7
"""A part that has been refused to everyone for so long is no longer offered."""
_WITH_HOOK_TOKEN = " (with a hook's token)"


class Offers:
    """`given` holds each part that the server has ever given, with the time since which it has only been refused."""

    def __init__(self, given: Mapping[str, int | None], *, hook_token: bool = False) -> None:
        self.hook_token = hook_token
        self._given, self._stored = dict(given), dict(given)
        self._given_now: set[str] = set()

    def note_given(self, part: Part) -> None:
        self._given[self._name(part)] = None
        self._given_now.add(self._name(part))

    def is_failure(self, part: Part, refusal: RefusedError, now: int) -> bool:
        if refusal.status == 401:  # it speaks of our credentials, not of the part
            return True
        name = self._name(part)
        if name in self._given and name not in self._given_now:
            self._given[name] = min(self._given[name] or now, now)
        # A user's token may have narrower scopes than ours, so a 403 is judged by what such tokens were given before.
        names = [name] if refusal.status == 403 else [part.name, part.name + _WITH_HOOK_TOKEN]
        return any(self._is_offered(one, now) for one in names)

    def was_given_now(self, part: Part) -> bool:
        return self._name(part) in self._given_now

    def take_news(self) -> dict[str, int | None]:
        """What the store does not know yet."""
        news = dict(self._given.copy().items() - self._stored.items())
        self._stored |= news
        return news

    def _is_offered(self, name: str, now: int) -> bool:
        if name not in self._given:
            return False
        refused_since = self._given[name]
        return refused_since is None or now - refused_since < WITHDRAWN_AFTER_DAYS * DAY

    def _name(self, part: Part) -> str:
        return part.name + _WITH_HOOK_TOKEN if self.hook_token else part.name
