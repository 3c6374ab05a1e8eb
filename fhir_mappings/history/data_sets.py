"""Tells what kind of history a path holds, and reads it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from pathlib import Path

from fhir_mappings.files import Archive, is_fhir_name
from fhir_mappings.history import long_tables, physionet, vienna, who
from fhir_mappings.history.tables import find_header, parse_rows, text_of
from fhir_mappings.vocabulary import Vocabulary
from models.chart.chart import Chart
from models.chart.skips import Skipped
from models.errors import InputError
from models.training.cases import Case, check_units
from models.training.outcomes import Labelling, labelled, proven_infections
from models.training.recipes import RECIPES

_PUBLISHED = {
    ("patient_id", *physionet.REQUIRED): physionet.read_stays,
    vienna.REQUIRED: vienna.read_cultures,
    who.REQUIRED: who.read_infants,
}
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz")

Warn = Callable[[Sequence[str]], None]


def _warn_nobody(warnings: Sequence[str]) -> None:
    """For a caller with no user to tell."""


@dataclass(frozen=True)
class DataSet:
    """How to read a site's own data. The published data sets bring their own labels and units."""

    labelling: Labelling = RECIPES["adult"].labelling
    outcomes: Path | None = None
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    warn: Warn = _warn_nobody

    def stream(self, paths: Sequence[Path]) -> Iterator[Case]:
        exports, zone = [], self.vocabulary.timezone
        for path in paths:
            files = sorted(file for file in path.rglob("[!.]*") if file.is_file()) if path.is_dir() else [path]
            exported = any(map(is_fhir_name, files))
            if exported:
                exports.append(path)
            tables = [cases for file in files if (cases := self._table(file, named=file is path and not exported))]
            stays = defaultdict(list)
            for file in (file for file in files if file.suffix.lower() == ".psv"):
                stays[file.parent if path.is_dir() else path].append(file)
            if not (exported or tables or stays):
                expected = "; ".join(", ".join(columns) for columns in (long_tables.REQUIRED, *_PUBLISHED))
                raise InputError(f"{path}: no FHIR, and no table with one of these sets of columns: {expected}")
            for cases in (*tables, *(physionet.read_psv(psv, folder) for folder, psv in stays.items())):
                yield from cases
        if exports:
            archive = Archive(exports)
            onsets = long_tables.read_outcomes(self.outcomes, zone) if self.outcomes else None
            yield from self._cases(archive.charts(self.vocabulary), onsets, exports[0].stem)
            self.warn(archive.problems)

    def _table(self, file: Path, *, named: bool) -> Iterator[Case] | None:
        if file.suffix.lower() == ".parquet":
            return physionet.read_parquet(file)
        if file.suffix.lower() == ".psv" or not (named or file.name.lower().endswith(_TABLE_SUFFIXES)):
            return None
        text = text_of(file)
        for required in (*_PUBLISHED, long_tables.REQUIRED):
            if header := find_header(text, required):
                names, separator, start = header
                table = parse_rows(text[start:], names, separator, file)
                if required in _PUBLISHED:
                    return _PUBLISHED[required](table, file)
                # With no zone anywhere, the two tables are taken to share a clock.
                onsets = (
                    long_tables.read_outcomes(self.outcomes, self.vocabulary.timezone or UTC) if self.outcomes else None
                )
                return self._cases(long_tables.read_measurements(table, file, self.vocabulary), onsets, file.stem)
        return None

    def _cases(self, charts: Iterable[Chart], onsets: Mapping[str, list[int]] | None, site: str) -> Iterator[Case]:
        unmatched = {patient for patient, times in (onsets or {}).items() if times}
        for chart in charts:
            unmatched.discard(chart.patient.id)
            if onsets is None:
                own = proven_infections(chart, self.labelling.antibiotic_days)
            else:
                own = onsets.get(chart.patient.id, [])
            if case := labelled(chart, own, self.labelling, site):
                yield case
        if unmatched:
            self.warn([f"{len(unmatched)} patients with an onset are not in {site}, such as {min(unmatched)}"])


def collect(cases: Iterable[Case], warn: Warn = _warn_nobody) -> list[Case]:
    found = list(cases)
    if not found:
        raise InputError("the data holds no patient with vital signs at an age that this recipe covers")
    patient, times = Counter(case.chart.patient.id for case in found).most_common(1)[0]
    if times > 1:
        raise InputError(f"patient {patient} is in the data twice")
    check_units(found)
    reasons = Counter(skip.reason for case in found for skip in case.chart.skipped if not _is_stray_value(skip))
    warn([f"skipped {count:,} times: {reason}" for reason, count in reasons.most_common(5)])
    return found


def _is_stray_value(skip: Skipped) -> bool:
    """Every history has some, and `check_units` has refused one with too many."""
    return skip.kind == "implausible" and bool(skip.measure)
