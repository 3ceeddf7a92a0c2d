"""Requesting guesses from a language model. The prompt contains column names, but no rows."""

import ipaddress
import json
import logging
import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import SplitResult, urlsplit

from gepkit.formula.expression import Formula
from gepkit.formula.form import read_guess
from gepkit.formula.text import escape_unprintable, write_formula
from gepkit.functions import Builtin

LOG = logging.getLogger(__name__)
"""Logs the accepted guesses at the level INFO."""
_MAX_GUESS_COUNT, _MAX_INPUT_COUNT = 12, 100
_MAX_REPLY_SIZE, _MAX_LINE_COUNT, _MAX_LINE_LENGTH = 2**20, 200, 500
_RETRY_STATUSES = 429, 503
_RETRY_DELAYS = 0.25, 0.5, 1.0, math.inf  # The minimum, in seconds, after each attempt.
_PROMPT = """\
Suggest {count} different formulas that could predict {target} from these inputs:
{inputs}
{description}
Write each on a line of its own, as "y = " and then a Python expression, with no other text.
Use the inputs' symbols, + - * / **, and the functions {functions}.
Write unknown constants as c1, c2, c3; they will be fitted. For example:
y = c1*{example}/(c2 + {example})
"""
# Regular expressions that convert Markdown, LaTeX and Unicode to Python, applied in this order.
_SUBSTITUTIONS = {
    r"\b(np|numpy|math|sympy)\.": "",
    r"\\cdot|\\times|[\u00d7·⋅]": "*",
    r"[\u2212\u2013]": "-",
    "²": "**2",
    r"\\left|\\right|[`$]|\\[][()]|#.*": "",
    r"\\frac\{([^{}]*)\}\{([^{}]*)\}": r"((\1)/(\2))",
    r"\\(?=[a-z])": "",
    "{": "(",
    "}": ")",
    r"(?<![\w.])([\d.]++)(?![eE][-+]?\d)(?=[^\W\d]|\()": r"\1*",  # As in 2x.
    r"[-+*/,;.\s]++$": "",  # Punctuation, bold markers, or the end of a truncated reply.
    r"^\s*(\d+[.)]|[-*•])\s+": "",  # A list marker.
}


@dataclass(frozen=True)
class ChatClient:
    """A `proposer` that calls an OpenAI-compatible server, such as `http://localhost:11434/v1`.

    The API key, if any, is read from the environment variable `key_variable`, and never pickled.
    """

    url: str
    model: str
    key_variable: str = "GEPKIT_API_KEY"
    timeout: float = 60.0
    """Seconds to wait for the complete reply, including retries."""

    def __post_init__(self) -> None:
        if not re.match("https?://[^/]", self.url):
            raise ValueError(f"url is {self.url!r}, but must start with http:// or https://.")

    def __call__(self, prompt: str) -> str:
        key = os.environ.get(self.key_variable, "").strip()
        if not (key.isascii() and key.isprintable()):  # urllib3's error would show the key.
            raise ValueError(f"the key in {self.key_variable} must consist of printable ASCII")
        # A socket's timeout applies to each read, so it does not limit the total time.
        reply: Future[str] = Future()

        def resolve_reply() -> None:
            try:
                reply.set_result(self._request_reply(prompt, key))
            except Exception as error:  # The message may be from a server that echoes the key.
                message = str(error).replace(key, "<key>") if key else str(error)
                error_type = ValueError if isinstance(error, ValueError) else OSError
                reply.set_exception(error_type(message))

        threading.Thread(target=resolve_reply, daemon=True).start()
        try:
            return reply.result(self.timeout)
        except TimeoutError:
            raise TimeoutError(f"no complete reply within timeout={self.timeout:g} s") from None

    def _request_reply(self, prompt: str, key: str) -> str:
        url = urlsplit(self.url)
        path = url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        body = {"model": self.model, "messages": [{"role": "user", "content": prompt}]}
        headers = {"User-Agent": "gepkit"} | ({"Authorization": f"Bearer {key}"} if key else {})
        status, content = _post_json(url._replace(path=path), body, headers, self.timeout)
        if status < 300:
            return _parse_chat_message(content)
        hint = f"; is the key in {self.key_variable}?" if status in (401, 403) else ""
        detail = _parse_error_message(content)
        raise OSError(f"HTTP status {status}{hint}" + (detail and f" ({detail})"))


def _post_json(
    url: SplitResult, body: Any, headers: dict[str, str], timeout: float
) -> tuple[int, bytes]:
    """Return the status and the content, after retrying a busy server within `timeout`.

    urllib3's own retries have no deadline, and read a discarded response without a size limit.
    """
    import urllib3

    deadline = time.monotonic() + timeout
    with _make_pool(url) as pool:
        for delay in _RETRY_DELAYS:
            try:
                with pool.request(
                    "POST",
                    url.geturl(),
                    json=body,
                    headers=headers,
                    timeout=2 * timeout,  # So that the caller's timeout expires first.
                    retries=False,
                    redirect=False,  # The key and the prompt go only to the given address.
                    preload_content=False,
                ) as response:
                    content = response.read(_MAX_REPLY_SIZE + 1)
            except urllib3.exceptions.HTTPError as error:
                raise OSError(f"cannot reach the server: {error}") from None
            with suppress(urllib3.exceptions.InvalidHeader):
                delay = max(delay, urllib3.Retry().get_retry_after(response) or 0)
            if response.status not in _RETRY_STATUSES or time.monotonic() + delay >= deadline:
                break
            time.sleep(delay)
    return response.status, content


def _make_pool(url: SplitResult) -> Any:
    """Return a urllib3 pool that uses the configured proxy, unless `url` is on this machine."""
    from urllib.request import getproxies, proxy_bypass

    import urllib3

    proxy = getproxies().get(url.scheme)
    if not proxy or _is_local_host(url.hostname or "") or proxy_bypass(url.netloc):
        return urllib3.PoolManager()
    proxy_url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    headers = urllib3.make_headers(proxy_basic_auth=proxy_url.auth_decoded_joined)
    return urllib3.ProxyManager(proxy_url._replace(auth=None).url, proxy_headers=headers)


def _is_local_host(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def _parse_chat_message(content: bytes) -> str:
    if len(content) > _MAX_REPLY_SIZE:
        raise ValueError("the response is larger than 1 MB")
    match _parse_json(content):
        case {"choices": [{"message": {"content": str(text)}}, *_]}:
            return text
        case {"choices": [{"message": {"content": list(parts)}}, *_]}:
            with suppress(LookupError, TypeError):
                return "".join(part["text"] for part in parts if part["type"] == "text")
        case {"error": _}:
            raise ValueError(f"the server reported an error ({_parse_error_message(content)})")
    raise ValueError("the response contains no chat message")


def _parse_error_message(content: bytes) -> str:
    match _parse_json(content):
        case {"error": {"message": message}} | {"error": message} | message:
            return " ".join(str(message).split())


def _parse_json(content: bytes) -> Any:
    """Return the JSON value, or the text itself if it is not JSON."""
    try:
        return json.loads(content)
    except ValueError, RecursionError:
        return content.decode(errors="replace")


def cache_first_failure(proposer: Callable[[str], str]) -> Callable[[str], str]:
    """Re-raise the first exception on later calls, to avoid one timeout per class or target."""
    failures: list[Exception] = []

    def call_proposer(prompt: str) -> str:
        if not failures:
            try:
                return proposer(prompt)
            except Exception as error:
                failures.append(error)
        raise failures[0]

    return call_proposer


def request_formulas(
    proposer: Callable[[str], str],
    description: str,
    target: str,
    inputs: Mapping[str, str],
    functions: Sequence[Builtin],
    warn: Callable[[str], None],
) -> list[Formula]:
    """Return the proposer's guesses, or call `warn`. `inputs` maps names to descriptions."""
    names_by_identifier = _assign_identifiers(list(inputs)[:_MAX_INPUT_COUNT])
    prompt = _PROMPT.format(
        count=_MAX_GUESS_COUNT // 2,
        target=target,
        inputs="\n".join(f"{key}: {inputs[name]}" for key, name in names_by_identifier.items()),
        description=f"\n{description}\n" if description else "",
        functions=", ".join(function.name for function in functions if function.text is None),
        example=next(iter(names_by_identifier)),
    )
    try:
        reply = proposer(prompt)
    except Exception as error:  # The proposer is arbitrary code, and the search does not need it.
        cause = escape_unprintable(str(error)[:200]) or type(error).__name__
        warn(f"The proposer failed ({cause}), so the search continues without it.")
        return []

    def restore_name(symbol: str) -> str:
        if symbol in names_by_identifier:
            return names_by_identifier[symbol]
        while symbol in inputs:  # A constant must not have the name of an input.
            symbol += "_"
        return symbol

    text = reply if isinstance(reply, str) else ""
    formulas = dict.fromkeys(_parse_formulas(text, list(names_by_identifier), functions))
    guesses = [
        tuple(restore_name(symbol) if isinstance(symbol, str) else symbol for symbol in formula)
        for formula in list(formulas)[:_MAX_GUESS_COUNT]
    ]
    if not guesses:
        warn("The proposer's reply has no usable formula, so the search continues without it.")
    for guess in guesses:
        LOG.info(escape_unprintable(f"Proposed for {target}: {write_formula(guess)}"))
    return guesses


def _assign_identifiers(names: list[str]) -> dict[str, str]:
    """Map a unique identifier to each name, since language models quote names unreliably."""
    names_by_identifier: dict[str, str] = {}
    for name in names:
        identifier = "_".join(re.findall("[A-Za-z0-9]+", re.sub(r"\[.*", "", name))) or "v"
        identifier = identifier if identifier[0].isalpha() else f"v{identifier}"
        while identifier in names_by_identifier or _is_reserved(identifier):
            identifier += "_"
        names_by_identifier[identifier] = name
    return names_by_identifier


def _is_reserved(name: str) -> bool:
    try:
        return bool(re.fullmatch(r"y|c\d+", name)) or read_guess(name, [name]) != (name,)
    except ValueError:
        return True


def _parse_formulas(
    reply: str, identifiers: list[str], functions: Sequence[Builtin]
) -> Iterator[Formula]:
    for line in reply[:_MAX_REPLY_SIZE].rpartition("</think>")[2].splitlines()[:_MAX_LINE_COUNT]:
        line = line[:_MAX_LINE_LENGTH]
        for pattern, replacement in _SUBSTITUTIONS.items():
            line = re.sub(pattern, replacement, line)
        left_side, _, right_side = line.rpartition("=")
        if left_side.strip(" *") in identifiers:  # The line defines an input, not the target.
            continue
        with suppress(ValueError):
            formula = read_guess(right_side.strip(" *"), identifiers, functions)
            if len(formula) > 1 and "y" not in formula:
                yield formula
