"""The Apprise channels that pages go out on."""

import apprise

from cds_service.settings import Settings
from cds_service.store.outbox import Page
from models.errors import InputError


def check_channels(settings: Settings) -> None:
    named = {"page_url": settings.page_url, "operators_page_url": settings.operators_page_url}
    named |= {f"ward_page_urls.{ward}": url for ward, url in settings.ward_page_urls.items()}
    for name, url in named.items():
        if url and not apprise.Apprise().add(url.get_secret_value()):
            raise InputError(f"settings: {name}: not a URL that Apprise knows")


def send(settings: Settings, page: Page, title: str, message: str) -> bool:
    url = (
        (settings.operators_page_url or settings.page_url) if page.kind == "trouble" else settings.channel_of(page.ward)
    )
    assert url
    return bool(apprise.Apprise(url.get_secret_value()).notify(message, title, body_format=apprise.NotifyFormat.TEXT))
