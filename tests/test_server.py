"""`serve` as a real process, with callers that are slow, stop half way or send too much."""

import json
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPResponse
from io import BytesIO
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
import requests
from ward import SHOCK, admitted, command, environment, hook_call, prefetch, running, until

from cds_service import turns
from cds_service.demo.stand_in import serving

MOST_BYTES = 32 * 2**20
HOOK = "/cds-services/sepsis-risk"
FORM = "/board/patients/a/answer"
CALL = json.dumps(hook_call(prefetch=prefetch(SHOCK))).encode()
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
SHORT_PATIENCE = 1


def post(framing, path=HOOK):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n\r\n".encode()


def sized(length):
    return post(f"Content-Length: {length}")


CHUNKED = post("Transfer-Encoding: chunked")
CALL_AS_A_CHUNK = b"%x\r\n%s\r\n" % (len(CALL), CALL)
STALLS = {
    "nothing": b"",
    "half the headers": HEALTH[:30],
    "half the body": sized(len(CALL)) + CALL[:100],
    "no last chunk": CHUNKED + CALL_AS_A_CHUNK,
    "half a form": post("Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 9", FORM),
    "a body that no route reads": post("Content-Length: 9", "/nowhere"),
    "half a second request": HEALTH + HEALTH[:30],
    "no goodbye": HEALTH.replace(b"\r\n\r\n", b"\r\nConnection: close\r\n\r\n"),
}


def started(folder, patience):
    """With one web worker, so that every caller meets the same one."""
    script = (
        f"from cds_service import cli, web_worker; web_worker.PATIENCE_SECONDS = {patience}; "
        f"web_worker.LINGER_SECONDS = {patience}; cli.main()"
    )
    arguments = [sys.executable, "-c", script, "serve", "--no-auth"]
    return running(arguments, folder / "log", cwd=folder, env=environment(workers=1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("serve")


@pytest.fixture(scope="module")
def url(folder):
    with started(folder, SHORT_PATIENCE) as (_, url):
        yield url


@pytest.fixture(scope="module")
def patient_url(tmp_path_factory):
    """It drops no one within a test, so whoever is answered is answered while the slow callers wait."""
    with started(tmp_path_factory.mktemp("serve"), 600) as (_, url):
        yield url


@pytest.fixture
def connect(stack):
    def opened(url, sent=b""):
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=30))
        connection.sendall(sent)
        return connection

    return opened


def reply_on(connection):
    reply = HTTPResponse(connection)
    reply.begin()
    return reply.status, json.loads(reply.read())


def diagnostics(outcome):
    assert outcome["resourceType"] == "OperationOutcome"
    return outcome["issue"][0]["diagnostics"]


def in_chunks(body):
    return (body[start : start + 2**16] for start in range(0, len(body), 2**16))


@pytest.mark.parametrize("stall", STALLS)
def test_others_are_answered_while_200_callers_stall(patient_url, connect, stall):
    for _ in range(200):
        connect(patient_url, STALLS[stall])
    for _ in range(3):
        assert requests.get(f"{patient_url}/healthz", timeout=30).ok
        assert requests.post(patient_url + HOOK, CALL, timeout=30).json()["cards"][0]["indicator"] == "critical"


def test_a_caller_that_stalls_is_dropped_and_no_fault_is_logged(url, connect, folder):
    connections = {stall: connect(url, sent) for stall, sent in STALLS.items()}
    for stall in ("half the body", "no last chunk", "half a form"):
        status, outcome = reply_on(connections[stall])
        assert (status, diagnostics(outcome)) == (408, "the body came too slowly")
    for connection in connections.values():
        while connection.recv(2**16):
            pass
    assert '"level": "error"' not in (folder / "log").read_text()


@pytest.mark.parametrize("opening", [HEALTH[:-2], sized(10_000)], ids=["headers", "body"])
def test_a_caller_that_trickles_is_dropped(url, connect, opening):
    connection = connect(url, opening)
    with pytest.raises(ConnectionError):
        until(lambda: connection.sendall(b"a"), seconds=30)


def test_a_caller_that_never_reads_is_dropped(url, connect):
    connection = connect(url)
    many = b"GET /board/static/board.css HTTP/1.1\r\nHost: localhost\r\n\r\n" * 10_000
    with pytest.raises(ConnectionError):
        until(lambda: connection.sendall(many), seconds=30)


def test_an_idle_connection_and_a_steady_upload_outlast_the_patience(url, connect):
    idle = connect(url, HEALTH)
    assert reply_on(idle)[0] == 200
    body = CALL.ljust(20 * 2**16)
    steady = connect(url, sized(len(body)))
    for piece in in_chunks(body):
        time.sleep(SHORT_PATIENCE / 10)
        steady.sendall(piece)
    assert reply_on(steady)[0] == 200
    idle.sendall(HEALTH)
    assert reply_on(idle)[0] == 200


def test_only_so_many_requests_are_at_work_at_once():
    at_work, finish = [], threading.Event()

    def app(environ, _):
        at_work.append(environ["wsgi.input"].read(1))
        finish.wait(30)

    in_turn = turns.taking_turns(app)
    with ThreadPoolExecutor(20) as pool:
        for _ in range(20):
            pool.submit(in_turn, {"wsgi.input": BytesIO(b"a")}, None)
        until(lambda: len(at_work) >= turns.TURNS)
        time.sleep(0.1)
        at_once = len(at_work)
        finish.set()
    assert (at_once, len(at_work)) == (turns.TURNS, 20)


@pytest.mark.parametrize("framed", [bytes, in_chunks])
def test_a_body_of_32_mib_is_taken(patient_url, framed):
    assert requests.post(patient_url + HOOK, framed(CALL.ljust(MOST_BYTES))).json()["cards"]


@pytest.mark.parametrize("framed", [bytes, in_chunks])
@pytest.mark.parametrize(("path", "limit"), [(HOOK, "32 MiB"), (f"{HOOK}/feedback", "32 MiB"), (FORM, "1 MiB")])
def test_a_byte_more_is_refused(patient_url, framed, path, limit):
    reply = requests.post(patient_url + path, framed(CALL.ljust(MOST_BYTES + 1)))
    assert (reply.status_code, diagnostics(reply.json())) == (413, f"the body is over {limit}")


def test_a_body_that_is_declared_too_large_is_not_waited_for(patient_url, connect):
    assert reply_on(connect(patient_url, sized(MOST_BYTES + 1)))[0] == 413


@pytest.fixture(params=["serve", "demo"])
def either_url(request, site, stack):
    return (
        request.getfixturevalue("url")
        if request.param == "serve"
        else stack.enter_context(serving(site().web.application))
    )


@pytest.mark.parametrize(
    "sent",
    [
        pytest.param(sized(len(CALL) + 1) + CALL, id="a byte short"),
        pytest.param(CHUNKED + CALL_AS_A_CHUNK, id="no last chunk"),
        pytest.param(CHUNKED + b"%x\r\n%s" % (2 * MOST_BYTES, CALL), id="half a chunk"),
        pytest.param(CHUNKED + CALL_AS_A_CHUNK + b"0\r\nno colon\r\n\r\n", id="a broken trailer"),
    ],
)
def test_a_body_that_was_cut_off_is_refused_though_what_came_is_a_valid_call(either_url, connect, sent):
    connection = connect(either_url, sent)
    connection.shutdown(socket.SHUT_WR)
    status, outcome = reply_on(connection)
    assert status == 400
    assert "cut off" in diagnostics(outcome)


def test_what_cannot_be_parsed_is_not_quoted_in_the_log(url, connect, folder):
    connection = connect(url, sized(1) + b'{"patientId":"SECRET"}\r\n\r\n')
    with suppress(ConnectionError):
        while connection.recv(2**16):
            pass
    log = (folder / "log").read_text()
    assert "Invalid request" in log
    assert "SECRET" not in log


@pytest.mark.parametrize(
    ("start", "strays"),
    [
        pytest.param([Path(sys.executable).with_name("sepsis-cds")], ["models.py", "cds_service.py"], id="command"),
        pytest.param(command(), ["models.py", "flask.py"], id="module"),
    ],
)
def test_python_files_in_the_working_folder_are_not_imported(server, tmp_path, start, strays):
    server.put(admitted("a"))
    for name in strays:
        (tmp_path / name).write_text("raise SystemExit('a stray file was imported')")
    options = {"cwd": tmp_path, "env": environment(fhir_url=server.url, workers=1)}
    with running([*start, "serve", "--no-auth"], tmp_path / "log", "/readyz", **options) as (process, _):
        [scheduler] = [child for child in psutil.Process(process.pid).children() if "--for-serve" in child.cmdline()]
        scheduler.kill()
        until(lambda: "the scheduler has ended" in (tmp_path / "log").read_text())
