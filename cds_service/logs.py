"""One JSON object a line, on standard error. No patient's id, value or token is ever passed to a logger."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_QUOTE_IDS_OR_SECRETS = ("apprise", "procrastinate", "psycopg", "urllib3", "werkzeug")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": request_id.get(),
        }
        if record.exc_info and record.exc_info[1]:
            line["error"] = _type_and_place(record.exc_info[1])
        return json.dumps({key: value for key, value in line.items() if value})


def _type_and_place(error: BaseException) -> str:
    """Never its text, which may quote the record that caused it."""
    innermost_frames = traceback.extract_tb(error.__traceback__)[-8:]
    places = [f"{frame.filename}:{frame.lineno}" for frame in reversed(innermost_frames)]
    return " < ".join([type(error).__name__, *places])


def start_logging(*, quiet: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("cds_service").setLevel(logging.ERROR if quiet else logging.INFO)
    for library in _QUOTE_IDS_OR_SECRETS:
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    logging.getLogger("apscheduler").setLevel(logging.ERROR)  # it warns each time that a round is still running


def adopt_gunicorns_log() -> None:
    """Call it after gunicorn has set up its own handler."""
    logger = logging.getLogger("gunicorn.error")
    logger.addFilter(_without_the_request)
    for handler in logger.handlers:
        handler.setFormatter(JsonLines())


def _without_the_request(record: logging.LogRecord) -> bool:
    """gunicorn quotes what it cannot parse. After a `Content-Length` that is too small, that is part of a record."""
    for opening in ("Invalid request", "Error handling request"):
        if record.getMessage().startswith(opening):
            record.msg, record.args = opening, ()
    return True
