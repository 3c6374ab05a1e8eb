"""Bytes to resources: a flaw costs its own entry at most, and junk is refused whole."""

import json

import msgspec
import pytest
from ward import ago, bundle, coded, drug, encounter, observation

from fhir_mappings.decoding import NotFhirError, OverLimitError, contained, decode
from fhir_mappings.resources import Observation, Resource, Unreadable

FLAWS = {
    "lone high surrogate": rb'"a\ud83d"',
    "lone low surrogate": rb'"\uDE00a"',
    "Latin-1": b'"M\xfcller"',
    "control characters": b'"a\x00\x1b\n\tb"',
    "bare NaN": b"NaN",
    "huge float": b"1e999",
    "large integer": b"9" * 30,
    "huge integer": b"9" * 400,
    "wrong type": b'[{"a": true}]',
    "deep": b"[" * 300 + b"]" * 300,
}
FLAW = "the flaw goes here"
MIB = 2**20


def decoded(document, flaw=b'""'):
    """As they come back from the store."""
    resources = decode(json.dumps(document).encode().replace(json.dumps(FLAW).encode(), flaw)).resources
    return msgspec.msgpack.decode(msgspec.msgpack.encode(resources), type=list[Resource])


@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("nulls", [{}, {"component": None}], ids=["", "with nulls"])
def test_a_flaw_in_a_field_that_is_never_read_costs_nothing(flaw, nulls):
    sound = [encounter(), observation("heart_rate", 80) | nulls]
    flawed = [resource | {"text": {"div": FLAW}} for resource in sound]
    page = bundle([*flawed, {"resourceType": "Device", "id": FLAW}], timestamp=FLAW)
    assert decoded(page, FLAWS[flaw]) == decoded(bundle(sound))


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_that_a_contained_resource_never_shows_costs_nothing(flaw):
    [panel] = decoded(observation("85353-1", contained=[observation("heart_rate", 80, note=FLAW)]), FLAWS[flaw])
    assert [member.value_quantity.value for member in contained(panel)] == [80]


@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("field", ["id", "status", "code", "valueInteger", "valueString", "meta", "resourceType"])
def test_a_flaw_in_a_field_that_is_read_costs_that_entry_at_most(flaw, field):
    sound = observation("spo2", 97)
    page = bundle([observation("heart_rate", 80) | {field: FLAW}, sound], total=FLAW)
    assert decoded(page, FLAWS[flaw])[-1:] == decoded(sound)


def test_an_invalid_resource_keeps_what_can_be_made_out():
    invalid = observation("heart_rate", valueQuantity=[80], meta={"lastUpdated": ago(0.2), "tag": 1})
    [found] = decoded(invalid)
    assert isinstance(found, Unreadable)
    assert (found.name, found.subject.reference) == (f"Observation/{invalid['id']}", "Patient/p1")
    assert (found.status, found.last_updated) == ("final", ago(0.2))
    assert (found.remains.code.coding[0].code, found.remains.effective_date_time) == ("8867-4", ago(0.5))


def test_a_link_that_cannot_be_read_is_not_taken_for_the_last_page():
    link = {"relation": "next", "url": "https://ehr.example/2", "id": None}
    assert decode(json.dumps(bundle([1], link=[None, link])).encode()).link("next") == link["url"]
    with pytest.raises(NotFhirError):
        decoded(bundle([], link=[{"relation": "next", "url": 2}]))


@pytest.mark.parametrize("innermost", [[observation("spo2", 97)], [observation("spo2", 97), {"resourceType": "Flag"}]])
def test_bundles_may_be_four_deep_and_no_more(innermost):
    four_deep = bundle([bundle([bundle([bundle(innermost)])])])
    assert [type(resource) for resource in decoded(four_deep)] == [Observation]
    with pytest.raises(OverLimitError, match="4 deep"):
        decoded(bundle([four_deep]))


def repeated(document, item, size=6 * MIB):
    return json.dumps(document).encode().replace(json.dumps(FLAW).encode(), b",".join([item] * (size // len(item))))


@pytest.mark.parametrize(
    ("document", "item"),
    [
        (bundle([], entry=[FLAW]), b"{}"),
        (bundle([], entry=[FLAW]), b"1"),
        (bundle([], entry=[FLAW]), b'{"resource":1}'),
        (bundle([], entry=[FLAW]), b'{"resource":1}' + b" " * 100),
        (bundle([], entry=[FLAW]), b'{"resource":{"resourceType":"Observation","code":1}}'),
        (bundle([], entry=[FLAW]), b'{"resource":{"resourceType":"Device"}}'),
        (bundle([bundle([], entry=[FLAW])]), b'{"resource":{"resourceType":"Device"}}'),
        (bundle([observation("spo2", code={"coding": [FLAW]})]), b"{}"),
        (bundle([observation("spo2", component=[FLAW])]), b'{"valueInteger":100}'),
        (bundle([drug("dopamine", contained=[FLAW])]), b'{"id":"0123456789"}'),
        (bundle([drug("dopamine", contained=[{"x": [FLAW]}])]), b"[[[[[[[[]]]]]]]]"),
    ],
    ids=range(11),
)
def test_junk_is_refused(document, item):
    with pytest.raises(OverLimitError):
        decode(repeated(document, item))


@pytest.mark.parametrize(
    ("fields", "is_read"),
    [
        ({}, True),
        (dict.fromkeys(["id", "meta", "text", "note", "issued", "method", "device", "focus", "component"]), True),
        ({"component": [{"code": coded("8480-6"), "valueInteger": 120}] * 6}, True),
        ({"resourceType": "DiagnosticReport"}, False),
    ],
)
def test_a_large_bundle_of_the_barest_real_entries_is_within_the_limits(fields, is_read):
    entry = {"resource": observation("spo2", 97, category=None, id=None) | fields}
    document = repeated(bundle([], entry=[FLAW]), json.dumps(entry, separators=(",", ":")).encode())
    found = [resource for resource in decode(document).resources if isinstance(resource, Observation)]
    assert len(found) == (document.count(b'"resource"') if is_read else 0)
