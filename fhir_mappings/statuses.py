"""What the status of a resource says of its value."""

from fhir_mappings.times import UnreadableError

WITHDRAWN = frozenset({"entered-in-error", "cancelled", "not-done"})
WITHOUT_VALUE = WITHDRAWN | {"registered"}
"""With any other status that we cannot use, such as `unknown`, a true value may be going unread."""


def unusable(status: str) -> UnreadableError:
    return UnreadableError(f"status is {status[:40] or 'missing'}", "withdrawn" if status in WITHDRAWN else "status")
