"""`ChatClient` against local mock servers, and the parsing of a proposer's reply."""

import base64
import gzip
import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

from gepkit import ChatClient
from gepkit.cli.main import main
from gepkit.formula.text import write_formula
from gepkit.functions import BUILTINS
from gepkit.proposers import _is_local_host, request_formulas


class RecordingHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.requests.append((self.path, self.headers.get("Authorization"), body))
        self.server.last_headers = self.headers
        with suppress(ConnectionError):
            self.server.responder(self)

    do_GET = do_POST

    def send_content(self, content, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def make_responder(text):
    content = json.dumps({"choices": [{"message": {"content": text}}]}).encode()
    return lambda handler: handler.send_content(content)


def send_nothing(handler):
    handler.server.shutdown_event.wait()


def send_bytes_slowly(handler):
    handler.send_content(b"")
    while not handler.server.shutdown_event.wait(0.02):
        handler.wfile.write(b" ")


@contextmanager
def start_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), RecordingHandler) as server:
        server.requests, server.shutdown_event = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown_event.set()
        server.shutdown()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("GEPKIT_API_KEY", "made-up")
    with start_server() as server:
        yield server


@pytest.fixture
def proxy(monkeypatch):
    with start_server() as proxy:
        proxy.responder = make_responder("from the proxy")
        monkeypatch.setenv("http_proxy", f"http://user:p%40ss@127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "")
        yield proxy


def request_guesses(proposer, names=("x", "w/c ratio")):
    warnings = []
    guesses = request_formulas(
        proposer, "", "y", {name: name for name in names}, BUILTINS, warnings.append
    )
    return [*map(write_formula, guesses)], warnings


def test_reply_seeds_the_fit_and_request_contains_no_rows(server, tmp_path, capsys):
    server.responder = make_responder("Try:\n1. y = c1*atan(c2*speed)")
    speeds = np.random.default_rng(0).uniform(1, 4, 30)
    table = pd.DataFrame({"speed [m/s]": speeds, "drag": 2.5 * np.arctan(1.7 * speeds)})
    table.to_csv(tmp_path / "t.csv", index=False)
    options = ["--proposer", server.url, "--proposer-model", "tiny", "--description", "A kite."]
    assert main(["fit", str(tmp_path / "t.csv"), "--evaluations", "2000", *options]) == 0
    stdout, stderr = capsys.readouterr()
    assert "atan" in stdout.splitlines()[-1]
    assert stderr.count("Proposed for drag: c1*atan(c2*`speed [m/s]`)\n") == 1
    ((path, key, body),) = server.requests
    assert (path, key) == ("/v1/chat/completions", "Bearer made-up")
    assert all(word in body for word in ("tiny", "A kite.", "speed [m/s]", "drag"))
    assert not any(str(value)[:3] in body for value in table.to_numpy().ravel())


def test_server_error_warns_once_for_multiple_targets(server, tmp_path, capsys):
    server.responder = lambda handler: handler.send_content(b"", 500)
    (tmp_path / "t.csv").write_text("x,p,q\n" + "".join(f"{n},{2 * n},{n * n}\n" for n in range(9)))
    options = ["--proposer", server.url, "--proposer-model", "m", "--target", "p", "--target", "q"]
    assert main(["fit", str(tmp_path / "t.csv"), "--evaluations", "2000", *options]) == 0
    stderr = capsys.readouterr().err
    assert [line[:19] for line in stderr.splitlines() if "500" in line] == ["The proposer failed"]
    assert "Warning" not in stderr
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("responder", "cause", "timeout"),
    [
        (make_responder("I am sorry, but I cannot."), "no usable formula", 60),
        (make_responder("(" * 100_000 + "\n" + "9**" * 100_000), "no usable formula", 60),
        (make_responder("y = x\n" * 200_000), "larger than 1 MB", 60),
        (make_responder(None), "no chat message", 60),
        (lambda handler: handler.send_content(b"<html>"), "no chat message", 60),
        (lambda handler: handler.send_content(b"", 401), "401; is the key in GEPKIT_API_KEY?", 60),
        (lambda handler: handler.send_content(b"", 302, Location="/elsewhere"), "status 302", 60),
        (send_nothing, "within timeout=0.2 s", 0.2),
        (send_bytes_slowly, "within timeout=0.2 s", 0.2),
    ],
)
def test_invalid_response_gives_one_warning_and_no_guesses(server, responder, cause, timeout):
    server.responder = responder
    guesses, (warning,) = request_guesses(ChatClient(server.url, "m", timeout=timeout))
    assert not guesses
    assert cause in warning
    assert all(path == "/v1/chat/completions" for path, *_ in server.requests)


def test_refused_connection_gives_one_warning_and_no_guesses():
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        guesses, (warning,) = request_guesses(
            ChatClient(f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}", "m")
        )
    assert not guesses
    assert "cannot reach the server" in warning


def test_invalid_key_is_omitted_from_the_warning(server, monkeypatch):
    monkeypatch.setenv("GEPKIT_API_KEY", "made\nup-key")
    (warning,) = request_guesses(ChatClient(server.url, "m"))[1]
    assert "GEPKIT_API_KEY" in warning
    assert "up-key" not in warning


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "LOCALHOST"])
def test_loopback_server_bypasses_the_proxy(server, proxy, host):
    server.responder = make_responder("direct")
    assert ChatClient(server.url.replace("127.0.0.1", host), "m")("prompt") == "direct"
    assert not proxy.requests


def test_remote_server_uses_the_proxy_unless_no_proxy_lists_it(server, proxy, monkeypatch):
    monkeypatch.setattr("gepkit.proposers._is_local_host", lambda _: False)
    server.responder = make_responder("direct")
    client = ChatClient(server.url, "m")
    assert client("prompt") == "from the proxy"
    assert proxy.requests[0][0] == f"{server.url}/chat/completions"
    credentials = proxy.last_headers["Proxy-Authorization"].removeprefix("Basic ")
    assert base64.b64decode(credentials) == b"user:p@ss"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert client("prompt") == "direct"


def test_local_hosts_are_recognised():
    assert all(map(_is_local_host, ["::1", "127.3.2.1", "0.0.0.0", "llm.localhost", "localhost."]))
    assert not any(map(_is_local_host, ["192.0.2.1", "localhost.example", "mylocalhost"]))


@pytest.fixture
def sleep_durations(monkeypatch):
    monkeypatch.setattr(time, "sleep", (durations := []).append)
    return durations


@pytest.mark.parametrize(
    ("status", "make_header", "expected_delay"),
    [
        (429, lambda: "7", 7),
        (503, lambda: formatdate(time.time() + 30, usegmt=True), pytest.approx(30, abs=10)),
        (429, lambda: "soon", 0.25),
    ],
)
def test_request_is_retried_after_the_retry_after_delay(
    server, sleep_durations, status, make_header, expected_delay
):
    headers = {"Retry-After": make_header()}
    responders = iter(
        [lambda handler: handler.send_content(b"", status, **headers), make_responder("done")]
    )
    server.responder = lambda handler: next(responders)(handler)
    assert ChatClient(server.url, "m")("prompt") == "done"
    assert sleep_durations == [expected_delay]
    assert server.requests[0] == server.requests[1]


@pytest.mark.parametrize(("retry_after", "request_count"), [("3600", 1), ("0", 4)])
def test_retries_are_limited(server, sleep_durations, retry_after, request_count):
    server.responder = lambda handler: handler.send_content(
        b"slow down", 429, **{"Retry-After": retry_after}
    )
    with pytest.raises(OSError, match=r"429 \(slow down\)"):
        ChatClient(server.url, "m")("prompt")
    assert len(server.requests) == request_count


@pytest.mark.parametrize(
    ("status", "content", "expected"),
    [
        (404, b'{"error": {"message": "no model m", "code": 4}}', "404 (no model m)"),
        (400, b'{"error": "too long"}', "400 (too long)"),
        (502, b"Bad\n  gateway", "502 (Bad gateway)"),
        (200, b'{"error": {"message": "no credit"}}', "an error (no credit)"),
        (401, rb'{"error": {"message": "Bad key: made\u002dup."}}', "(Bad key: <key>.)"),
    ],
)
def test_error_message_is_shown_without_the_key(server, status, content, expected):
    server.responder = lambda handler: handler.send_content(content, status)
    (warning,) = request_guesses(ChatClient(server.url, "m"))[1]
    assert expected in warning


def test_size_limit_applies_after_decompression(server):
    content = gzip.compress(b" " * 2**22)
    server.responder = lambda handler: handler.send_content(content, **{"Content-Encoding": "gzip"})
    with pytest.raises(ValueError, match="larger than 1 MB"):
        ChatClient(server.url, "m")("prompt")


def test_text_parts_of_a_content_list_are_joined(server):
    parts = [{"type": "thinking", "thinking": "y = 5*x"}]
    server.responder = make_responder(
        parts + [{"type": "text", "text": text} for text in ("y = 2", "*x")]
    )
    assert request_guesses(ChatClient(server.url, "m")) == (["2*x"], [])


@pytest.mark.parametrize("suffix", ["", "/", "/chat/completions"])
def test_request_keeps_the_query_and_sets_the_user_agent(server, suffix):
    server.responder = make_responder("done")
    ChatClient(f"{server.url}{suffix}?api-version=2024-10-21", "m")("prompt")
    assert server.requests[0][0] == "/v1/chat/completions?api-version=2024-10-21"
    assert server.last_headers["User-Agent"] == "gepkit"


def test_code_in_the_reply_is_not_executed(server, tmp_path):
    path = str(tmp_path / "made")
    server.responder = make_responder(
        f"y = x + open({path!r}, 'w')\n__import__('os').mkdir({path!r})\ny = 2*x"
    )
    assert request_guesses(ChatClient(server.url, "m")) == (["2*x"], [])
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("```python\ny = c1*np.exp(-x)  # decay\n```", "c1*exp(-x)"),
        ("- **y = c1/w_c_ratio**", "c1/`w/c ratio`"),
        (r"3. $y = c_1 \cdot \sqrt{x}$", "c_1*sqrt(x)"),
        (r"y = \frac{2x}{1e3 + x}", "2*x/(1000 + x)"),
        # Typical of SmolLM2-135M-Instruct.
        ("2. **y = c1*x**\n   - This formula uses x.\n\n3.", "c1*x"),
        ("x: x\nx = c1 + (c2/2) * x\n\n- P = x * (1/c1)\n- P", "x*(1/c1)"),
        ("y = 1/c1 + 1/c2\n\ny = c1*x + c3 +", "c1*x + c3"),
        ("<think>y = 5*x</think>y = x²", "x**2"),
    ],
)
def test_formula_is_parsed_from_formatted_reply(reply, expected):
    assert request_guesses(lambda _: reply) == ([expected], [])
