import gc

from cds_service.commands.terminal import warn
from cds_service.fhir_client.errors import FhirError
from cds_service.service import Service
from cds_service.settings import Settings
from cds_service.troubles import watch_the_watch
from cds_service.watch.pager import send_pages
from cds_service.watch.round import run_round
from cds_service.watch.tidying import tidy


def poll(settings: Settings) -> None:
    service = Service.start(settings)
    gc.freeze()  # as the scheduler does
    tally = run_round(service)
    watch_the_watch(service, since=0)
    send_pages(service)
    tidy(service)
    print(f"Assessed {tally.assessed} patients, {tally.incomplete} of them on an incomplete record.")
    warn([trouble.text for trouble in service.store.troubles.current().values()])
    if not tally.good or tally.unwritten:
        raise FhirError(tally.problem)
