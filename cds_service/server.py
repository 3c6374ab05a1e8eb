"""`serve`: gunicorn's web workers, and beside them exactly one process for rounds and pages."""

import gc
import logging
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from wsgiref.types import WSGIApplication

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter

from cds_service.app import create_app
from cds_service.logs import adopt_gunicorns_log
from cds_service.service import Service
from cds_service.settings import Settings, is_loopback
from cds_service.turns import taking_turns
from cds_service.web_worker import THREADS, WebWorker
from models.errors import InputError

log = logging.getLogger(__name__)

RESTART_AFTER_SECONDS = 5


def serve(settings: Settings, config: Path | None, port: int, *, no_auth: bool) -> None:
    if no_auth and not is_loopback(settings.host):
        raise InputError(f"--no-auth works on loopback only, and host is {settings.host}")
    listener = listen(settings.host, port)
    if no_auth and not settings.public_url:
        settings.public_url = f"http://localhost:{listener.getsockname()[1]}"
        os.environ["SEPSIS_CDS_PUBLIC_URL"] = settings.public_url  # for the links in the scheduler's pages
    service = Service.start(settings, open_to_all=no_auth)
    app = taking_turns(create_app(service))
    service.store.database.engine.dispose()  # no connection may cross a fork
    gc.freeze()  # the workers then share the models' memory, and no collection walks through it
    options = {
        "bind": f"fd://{listener.detach()}",
        "workers": settings.workers,
        "worker_class": WebWorker,
        "threads": THREADS,
        "worker_connections": 2 * THREADS,  # what is over the number of threads is for idle connections
        "keepalive": 75,  # longer than a load balancer's usual minute, so that it is the one to close
        "limit_request_field_size": 16_384,  # a token may be longer than the default 8 KB
        "sendfile": False,  # it would go around the worker's count of a caller's time
        "control_socket_disable": True,  # gunicorn would make one in the home folder, which may be read-only
    }
    _Master(_Web(app, options), _scheduler_command(config, no_auth=no_auth)).run()


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host} port {port}: {error.strerror}") from None


def _scheduler_command(config: Path | None, *, no_auth: bool) -> list[str]:
    # Without -P, a file in the working folder, such as a models.py, would be imported in place of our package.
    command = [sys.executable, "-P", "-m", "cds_service", "worker", "--for-serve"]
    if config:
        command += ["--config", str(config)]
    if no_auth:
        command.append("--no-auth")
    return command


class _Web(BaseApplication):
    """Hands gunicorn an application that is already built, and options from no file or command line."""

    def __init__(self, app: WSGIApplication, options: dict[str, object]) -> None:
        self._app = app
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        return self._app


class _Master(Arbiter):
    """Keeps the scheduler alive, as it does the workers."""

    def __init__(self, web: _Web, scheduler_command: list[str]) -> None:
        super().__init__(web)
        adopt_gunicorns_log()
        self._scheduler_command = scheduler_command
        self._scheduler: subprocess.Popen[bytes] | None = None
        self._next_start = 0.0

    def manage_workers(self) -> None:
        """gunicorn calls this about once a second."""
        super().manage_workers()
        if self._scheduler and self._scheduler.poll() is not None:
            log.error("the scheduler has ended; this process runs no rounds and sends no pages until it starts again")
            self._scheduler = None
        if self._scheduler is None and time.monotonic() >= self._next_start:
            self._next_start = time.monotonic() + RESTART_AFTER_SECONDS
            # The scheduler ends when this pipe closes, so it does not outlive a master that is killed.
            self._scheduler = subprocess.Popen(self._scheduler_command, stdin=subprocess.PIPE)

    def stop(self, graceful: bool = True) -> None:
        if self._scheduler:
            self._scheduler.terminate()
        super().stop(graceful)
        if self._scheduler:
            self._scheduler.communicate()  # closes the pipe too, in case it missed the signal
