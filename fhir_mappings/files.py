"""Charts from files: Bundles, single resources, NDJSON, any of them gzipped, and folders of them."""

import codecs
import gzip
import io
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec

from fhir_mappings import resources as fhir
from fhir_mappings.charts import to_chart
from fhir_mappings.decoding import NotFhirError, OverLimitError, decode
from fhir_mappings.mothers import mother_of
from fhir_mappings.references import PatientKey, patient_key, relative
from fhir_mappings.vocabulary import Vocabulary
from models.chart.chart import Chart
from models.errors import InputError

MOST_DOCUMENT_BYTES = 256 * 2**20
"""For one Bundle, or one line of NDJSON."""
MOST_UNPACKING = 200
"""How many times its own size a gzip file may unpack to, once past `MOST_DOCUMENT_BYTES`."""
MOST_BAD_LINES = 10_000
SUFFIXES = (".json", ".ndjson", ".jsonl")
_HELD_OPEN = 20_000
"""Resources read between one compression and the next."""
_GZIP_MAGIC = b"\x1f\x8b"


def fhir_files(paths: Sequence[Path]) -> list[Path]:
    found = []
    for path in paths:
        if not path.is_dir():
            found.append(path)
            continue
        inside = [file for file in sorted(path.rglob("*")) if is_fhir_name(file) and file.is_file()]
        if not inside:
            raise InputError(f"{path}: no {', '.join(SUFFIXES)} files in this folder")
        found += inside
    return found


def is_fhir_name(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(SUFFIXES) and not path.name.startswith(".")


class Archive:
    """The resources of some files, sorted by patient. Most are held compressed, so that exports fit in memory."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.problems: list[str] = []
        """Lines and files that could not be read, and that no patient's chart can list."""
        self._open: dict[str, list[fhir.Resource]] = defaultdict(list)
        self._packed: dict[str, list[bytes]] = defaultdict(list)
        self._patients: list[fhir.Patient] = []
        self._links: dict[str, fhir.Resource] = {}
        """By name, whatever may lead from a newborn to the mother."""
        self._medications: dict[str, fhir.Resource] = {}
        for count, resource in enumerate(self._resources(paths), 1):
            self._sort(resource)
            if count % _HELD_OPEN == 0:
                self._pack()

    def charts(self, vocabulary: Vocabulary) -> Iterator[Chart]:
        """One for each Patient, and one for each subject whose Patient is not in the files."""
        known = {patient.full_url: _key_of(patient) for patient in self._patients if patient.full_url}
        known |= {f"urn:uuid:{patient.id}": _key_of(patient) for patient in self._patients}
        patients, references = defaultdict(list), defaultdict(list)
        for patient in self._patients:
            patients[_key_of(patient).id].append(patient)
        for reference in dict.fromkeys(chain(self._packed, self._open)):
            if key := known.get(reference) or patient_key(reference):
                references[key.id].append((key, reference))
            else:
                self.problems.append(f"{len(self._about(reference))} resources are about no Patient in these files")
        family = self._families()
        for patient_id in dict.fromkeys(chain(patients, references)):
            links, hers = family.get(patient_id, []), []
            if mother := mother_of(patient_id, links):
                hers = [*links, *(event for _, name in references.get(mother, ()) for event in self._about(name))]
            yield from self._charts_of(patient_id, patients[patient_id], references[patient_id], hers, vocabulary)

    def _families(self) -> dict[str, list[fhir.Resource]]:
        """For each patient, the few resources among which `mother_of` need look."""
        family, linking = defaultdict[str, list[fhir.Resource]](list), defaultdict(list)
        for patient in self._patients:
            for link in patient.link:
                linking[relative(link.other.reference)].append(patient)
        for resource in self._links.values():
            if isinstance(resource, fhir.RelatedPerson) and (key := patient_key(resource.patient.reference)):
                women = [woman for name in (resource.name, resource.full_url) if name for woman in linking[name]]
                family[key.id] += [resource, *women]
            elif isinstance(resource, fhir.Encounter) and (key := patient_key(resource.subject.reference)):
                outer = self._links.get(relative(resource.part_of.reference))
                if outer is not None:
                    family[key.id] += [resource, outer]
        return family

    def _charts_of(
        self,
        patient_id: str,
        patients: list[fhir.Patient],
        references: list[tuple[PatientKey, str]],
        mothers: list[fhir.Resource],
        vocabulary: Vocabulary,
    ) -> Iterator[Chart]:
        """Two servers may each have a patient of this id. Then a resource goes to one only by its server."""
        bases = sorted({base for patient in patients if (base := _key_of(patient).base)})
        if len(bases) < 2:
            mine = [*chain.from_iterable(self._about(name) for _, name in references), *mothers]
            yield to_chart(patient_id, [*patients, *mine, *self._drugs(mine)], vocabulary, bases=bases)
            return
        events = [(key.base or _base_of(event), event) for key, name in references for event in self._about(name)]
        if any(base not in bases for base, _ in events):
            self.problems.append("some resources could be about either of two servers' patients, and were left out")
        for base in bases:
            own = [patient for patient in patients if _key_of(patient).base == base]
            mine = [event for server, event in events if server == base]
            yield to_chart(patient_id, [*own, *mine, *self._drugs(mine)], vocabulary, bases=[base])

    def _drugs(self, events: Iterable[fhir.Resource]) -> list[fhir.Resource]:
        """The Medications that they refer to."""
        doses = (event.remains if type(event) is fhir.Unreadable else event for event in events)
        references = {
            dose.medication_reference.reference for dose in doses if type(dose) is fhir.MedicationAdministration
        }
        ids_or_urns = (relative(reference).removeprefix("Medication/") for reference in sorted(references))
        return [self._medications[name] for name in ids_or_urns if name and name in self._medications]

    def _about(self, reference: str) -> list[fhir.Resource]:
        packed = (_unpack(zlib.decompress(chunk)) for chunk in self._packed.get(reference, ()))
        return [*chain.from_iterable(packed), *self._open.get(reference, ())]

    def _sort(self, resource: fhir.Resource) -> None:
        if type(resource) in (fhir.RelatedPerson, fhir.Encounter):
            self._links[resource.name] = resource
        if type(resource) is fhir.Unreadable and not resource.subject.reference:
            self.problems.append(f"{resource.name}: not valid FHIR: {resource.problem}")
            if resource.kind == "Medication":
                self._keep_medication(resource)
        elif isinstance(resource, fhir.Clinical):
            self._open[resource.subject.reference].append(resource)
        elif isinstance(resource, fhir.Patient):
            self._patients.append(resource)
        elif isinstance(resource, fhir.Medication):
            self._keep_medication(resource)

    def _keep_medication(self, medication: fhir.Resource) -> None:
        self._medications |= {medication.id: medication, medication.full_url: medication}

    def _pack(self) -> None:
        for reference, resources in self._open.items():
            self._packed[reference].append(zlib.compress(msgspec.msgpack.encode(resources), 1))
        self._open.clear()

    def _resources(self, paths: Sequence[Path]) -> Iterator[fhir.Resource]:
        for path in fhir_files(paths):
            try:
                yield from self._read(path)
            except (NotFhirError, gzip.BadGzipFile, EOFError, zlib.error) as error:
                if path in paths:
                    raise InputError(f"{path}: not FHIR JSON: {error}") from None
                self.problems.append(f"{path}: not FHIR JSON: {error}")

    def _read(self, path: Path) -> Iterator[fhir.Resource]:
        lines = _lines(path)
        number, first = next(lines, (0, b""))
        if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise NotFhirError("it is UTF-16, and FHIR must be UTF-8")
        first = first.removeprefix(codecs.BOM_UTF8)
        is_one_a_line = ".ndjson" in path.name.lower() or first.rstrip().endswith(b"}")
        if not is_one_a_line:
            document = bytearray(first)
            for _, line in lines:
                document += line
                if len(document) > MOST_DOCUMENT_BYTES:
                    raise _too_large(path)
            yield from decode(bytes(document)).resources
            return
        faults, sound = [], False
        for place, line in chain([(number, first)], lines):
            try:
                yield from decode(line).resources
                sound = True
            except NotFhirError as error:
                faults.append(f"line {place}: {error}")
                if len(faults) > MOST_BAD_LINES:
                    raise OverLimitError(f"over {MOST_BAD_LINES:,} lines are bad, the first at {faults[0]}") from None
        if not sound:
            raise NotFhirError(faults[0])
        self.problems += [f"{path}: {fault}" for fault in faults]


_unpack = msgspec.msgpack.Decoder(list[fhir.Resource]).decode


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Those that are not blank, numbered."""
    with path.open("rb") as file:
        zipped = file.peek(2).startswith(_GZIP_MAGIC)
        stream = io.BufferedReader(gzip.GzipFile(fileobj=file), 2**16) if zipped else file
        allowance = max(MOST_DOCUMENT_BYTES, MOST_UNPACKING * path.stat().st_size)
        for number, line in enumerate(iter(partial(stream.readline, MOST_DOCUMENT_BYTES + 1), b""), 1):
            allowance -= len(line)
            if len(line) > MOST_DOCUMENT_BYTES:
                raise _too_large(path)
            if allowance < 0 and zipped:
                raise InputError(f"{path}: unpacks to more than {MOST_UNPACKING} times its size")
            if not line.isspace():
                yield number, line


def _too_large(path: Path) -> InputError:
    return InputError(f"{path}: one JSON document is over {MOST_DOCUMENT_BYTES // 2**20} MiB; export it as NDJSON")


def _key_of(patient: fhir.Patient) -> PatientKey:
    key = patient_key(patient.full_url)
    return PatientKey(patient.id or patient.full_url, key.base if key else None)


def _base_of(resource: fhir.Resource) -> str | None:
    """The address of its server, from its `fullUrl`."""
    key = patient_key(resource.full_url.replace(f"/{type(resource).__name__}/", "/Patient/"))
    return key.base if key else None
