"""Which patient, on which server, a reference means."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

ID = r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,254}"
"""Wider than FHIR's rule, as Epic's ids are longer, but with nothing that has a meaning in a URL or a search."""
_PATIENT = re.compile(rf"(?:(?P<base>https?://.*)/|/)?Patient/(?P<id>{ID})(?:/_history/[^/]+)?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class PatientKey(NamedTuple):
    id: str
    base: str | None = None


def patient_key(reference: str) -> PatientKey | None:
    """Of a relative, absolute or versioned reference. None for any other, `urn:uuid` among them."""
    if not (match := _PATIENT.fullmatch(reference)):
        return None
    return PatientKey(match["id"], same_base(match["base"]) if match["base"] else None)


def relative(reference: str) -> str:
    """As `Type/id`, whether it was absolute or versioned."""
    unversioned, _, _ = reference.partition("/_history/")
    return "/".join(unversioned.split("/")[-2:])


def same_base(url: str) -> str:
    """One spelling for a server's address: no default port, no closing slash, and the host in lower case."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    host = parts.netloc.lower().removesuffix(_DEFAULT_PORTS.get(parts.scheme, ""))
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
