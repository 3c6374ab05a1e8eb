"""A FHIR server that makes up regular vital signs on request, oldest first, and so can serve any amount of them."""

import json
import time
from urllib.parse import urlencode

from flask import Flask, request
from ward import SHOCK, WELL, encounter, observation, patient

from fhir_mappings.times import instant, seconds

SIGNS = list(WELL)


def _entry(name, value):
    marks = {"id": f"@P-@N-{SIGNS.index(name)}", "of": "@P", "effectiveDateTime": "@T", "meta": {"lastUpdated": "@T"}}
    return json.dumps(
        {
            "fullUrl": f"https://ehr.example/fhir/Observation/{marks['id']}",
            "resource": observation(name, value, **marks),
        }
    )


_ENTRIES = {ill: [_entry(name, values[name]) for name in SIGNS] for ill, values in ((False, WELL), (True, SHOCK))}


class MonitorFeed:
    """Patients p0, p1 and so on. Those in `ill` have had the vital signs of shock for the last half hour."""

    def __init__(self, patients, every_seconds, page_size, clock=time.time, ill=()):
        self.ids, self.every, self.page_size = [f"p{n}" for n in range(patients)], every_seconds, page_size
        self.clock, self.ill, self.served = clock, ill, 0
        self.app = Flask("feed")
        self.app.get("/fhir/Patient/<id>")(lambda id: patient(id))
        self.app.get("/fhir/<kind>")(self._search)

    def _search(self, kind):
        query = request.args
        ids = self.ids if "status" in query else query.get("patient", query.get("_id", "")).split(",")
        if kind == "Observation" and "date" in query and "code" not in query and query.get("category") != "laboratory":
            return self._observations(ids)
        if kind not in ("Patient", "Encounter") or query.get("_lastUpdated", "").startswith("ge"):
            ids = []
        stays = [] if "_summary" in query else [{"resource": encounter(id, 200, id=id)} for id in ids]
        return {"resourceType": "Bundle", "total": len(ids), "entry": stays}

    def _observations(self, ids):
        query, now = request.args, int(self.clock())
        limits = [*query.getlist("date"), *query.getlist("_lastUpdated")]
        first = max(seconds(limit[2:]) for limit in limits if limit.startswith("ge"))
        end = min([now, *(seconds(limit[2:]) for limit in limits if limit.startswith("lt"))])
        times = {id: range(first + (61 * int(id[1:]) - first) % self.every, end, self.every) for id in ids}
        total, start = len(SIGNS) * sum(map(len, times.values())), int(query.get("start", 0))
        entries, skip = [], start
        for id in () if "_summary" in query else ids:
            own = len(SIGNS) * len(times[id])
            for number in range(min(skip, own), min(own, skip + self.page_size - len(entries))):
                at = times[id][number // len(SIGNS)]
                entry = _ENTRIES[id in self.ill and at > now - 1800][number % len(SIGNS)]
                entries.append(entry.replace("@P", id).replace("@N", str(at)).replace("@T", instant(at)))
            skip = max(skip - own, 0)
        self.served += len(entries)
        links = []
        if entries and start + len(entries) < total:
            # The search stands as it was when it began.
            again = [*(pair for pair in query.items(multi=True) if pair[0] != "start"), ("start", start + len(entries))]
            again += [("_lastUpdated", f"lt{instant(end)}")] * (not start)
            links = [{"relation": "next", "url": f"{request.base_url}?{urlencode(again)}"}]
        head = json.dumps({"resourceType": "Bundle", "total": total, "link": links}).removesuffix("}")
        return f'{head}, "entry": [{",".join(entries)}]}}'
