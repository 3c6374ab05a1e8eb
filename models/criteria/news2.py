"""National Early Warning Score 2, with SpO2 scale 1 (Royal College of Physicians, 2017)."""

from models.chart.snapshot import Snapshot, once
from models.features.bedside import altered_mind, on_oxygen
from models.opinion import Bands, Opinion, Sign, tally

_BANDS = {
    "respiratory_rate": ("respiratory rate", Bands([3, 1, 0, 2, 3], up_to=[8, 11, 20, 24])),
    "spo2": ("SpO2", Bands([3, 2, 1, 0], up_to=[91, 93, 95])),
    "systolic_bp": ("systolic pressure", Bands([3, 2, 1, 0, 3], up_to=[90, 100, 110, 219])),
    "heart_rate": ("heart rate", Bands([3, 1, 0, 1, 2, 3], up_to=[40, 50, 90, 110, 130])),
    "temperature": ("temperature", Bands([3, 1, 0, 1, 2], up_to=[35, 36, 38, 39])),
}


@once
def news2(now: Snapshot) -> Opinion:
    return tally(
        *(Sign(name, points(now[measure]), (measure,)) for measure, (name, points) in _BANDS.items()),
        Sign("consciousness", 3 * altered_mind(now), ("not_alert", "gcs")),
        Sign("oxygen", 2 * on_oxygen(now), ("fio2", "oxygen_flow", "ventilation")),
    )
