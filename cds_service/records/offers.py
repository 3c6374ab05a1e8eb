"""Tells a part that a server never offers from one that has failed. A refusal looks the same for both."""

from collections.abc import Mapping

from cds_service.fhir_client.errors import RefusedError
from cds_service.records.parts import Part
from cds_service.store.copies import Offer
from models.chart.measures import HOUR


class Offers:
    """`given` holds each part that the server has ever given, with the time since which it has only been refused."""

    def __init__(self, given: Mapping[Offer, int | None], *, hook_token: bool) -> None:
        self._hook_token, self._stored, self._given = hook_token, given, dict(given)
        self._given_now: set[str] = set()

    def note_given(self, part: Part) -> None:
        self._given[Offer(part.name, self._hook_token)] = None
        self._given_now.add(part.name)

    def was_ever_given(self, part: Part) -> bool:
        return Offer(part.name, True) in self._given or Offer(part.name, False) in self._given

    def was_given_now(self, part: Part) -> bool:
        return part.name in self._given_now

    def is_failure(self, part: Part, refusal: RefusedError, now: int) -> bool:
        if refusal.status == 401:  # it speaks of our credentials, not of the part
            return True
        own, others = Offer(part.name, self._hook_token), Offer(part.name, not self._hook_token)
        if own in self._given and not self.was_given_now(part):
            self._given[own] = min(self._given[own] or now, now)
        # A user's token may have narrower scopes than ours, so a 403 is judged only by what its like was given.
        if own in self._given or refusal.status == 403:
            return self._stands(own, part, now)
        return self._stands(others, part, now)

    def news(self) -> dict[Offer, int | None]:
        """What the store did not know."""
        given = self._given.copy()  # other threads may be adding to it
        return {offer: since for offer, since in given.items() if (offer, since) not in self._stored.items()}

    def _stands(self, offer: Offer, part: Part, now: int) -> bool:
        if offer not in self._given:
            return False
        refused_since = self._given[offer]
        return refused_since is None or now - refused_since < part.withdrawn_after_hours * HOUR
