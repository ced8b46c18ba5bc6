"""Puts ClickHouse's HTTP interface in front of chdb, which is ClickHouse's engine as a Python library.

It is for tests, listens on loopback only, and is started by deploy/dev/services:

    clickhouse_http.py DIR PORT

DIR holds config.xml, the password of the one user, and the data. What it serves follows
https://clickhouse.com/docs/interfaces/http:

- `GET /ping` answers "Ok.".
- The statement is the parameter `query`, or the body of a POST, or both joined by a line feed.
- `INSERT … FORMAT NAME` in `query` takes the body as its data.
- `database` and `default_format` apply, and any other parameter is a setting.
- Credentials are HTTP Basic, or the headers X-ClickHouse-User and X-ClickHouse-Key.
- An error has its text in the body, and its code in X-ClickHouse-Exception-Code.

It has no sessions, compression, query parameters, grants or TLS. Results are always buffered whole.
"""

import base64
import contextlib
import os
import re
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import chdb
from chdb.state.sqlitelike import Connection

USER = "hooklane"
CHUNK_BYTES = 1 << 20
INSERT_WITH_DATA = re.compile(r"(\s*INSERT\s.*)\sFORMAT\s+(\w+)\s*", re.IGNORECASE | re.DOTALL)
OUTPUT_FORMAT = re.compile(r"\sFORMAT\s+(\w+)\s*\Z", re.IGNORECASE)
# A server reads these parameters itself. They are not settings.
OWN_PARAMETERS = {"query", "default_format", "wait_end_of_query", "buffer_size", "query_id"}

AUTHENTICATION_FAILED = 516
STATUS_OF_CODE = {
    46: HTTPStatus.NOT_FOUND,  # UNKNOWN_FUNCTION
    47: HTTPStatus.NOT_FOUND,  # UNKNOWN_IDENTIFIER
    60: HTTPStatus.NOT_FOUND,  # UNKNOWN_TABLE
    62: HTTPStatus.BAD_REQUEST,  # SYNTAX_ERROR
    81: HTTPStatus.NOT_FOUND,  # UNKNOWN_DATABASE
    115: HTTPStatus.NOT_FOUND,  # UNKNOWN_SETTING
    AUTHENTICATION_FAILED: HTTPStatus.FORBIDDEN,
}


def quoted(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


class Engine:
    """Lends connections. Each keeps the database and the settings of the request that it was made for."""

    def __init__(self, directory: Path) -> None:
        self.address = f"{directory}/data?config-file={directory}/config.xml"
        self.idle: defaultdict[frozenset[tuple[str, str]], list[Connection]] = defaultdict(list)
        self.first = chdb.connect(self.address)  # the engine stops with its last connection

    @contextlib.contextmanager
    def connection(self, settings: dict[str, str]) -> Iterator[Connection]:
        idle = self.idle[frozenset(settings.items())]
        try:
            connection = idle.pop()
        except IndexError:
            connection = self.connect(settings)
        try:
            yield connection
        finally:
            idle.append(connection)

    def connect(self, settings: dict[str, str]) -> Connection:
        connection = chdb.connect(self.address)
        for name, value in settings.items():
            if name == "database":
                connection.query("USE " + quoted(value, "`"))
            else:
                connection.query("SET " + quoted(name, "`") + " = " + quoted(value, "'"))
        return connection


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    engine: Engine
    password: str

    def do_GET(self) -> None:
        if urlsplit(self.path).path == "/ping":
            self.answer(HTTPStatus.OK, b"Ok.\n")
        else:
            self.do_POST()

    def do_POST(self) -> None:
        body = self.body()
        try:
            self.authenticate()
            result = self.run(dict(parse_qsl(urlsplit(self.path).query)), body)
        except RuntimeError as error:
            for _ in body:  # or it would be taken for the next request
                pass
            found = re.search(r"Code: (\d+)", str(error))
            code = int(found[1]) if found else 0
            self.answer(STATUS_OF_CODE.get(code, HTTPStatus.INTERNAL_SERVER_ERROR), f"{error}\n".encode(), code)
        else:
            self.answer(HTTPStatus.OK, result)

    def body(self) -> Iterator[bytes]:
        left = int(self.headers.get("Content-Length", 0))
        while left > 0:
            chunk = self.rfile.read(min(left, CHUNK_BYTES))
            if not chunk:
                raise ConnectionError("the request was cut off")
            left -= len(chunk)
            yield chunk

    def authenticate(self) -> None:
        given = f"{self.headers.get('X-ClickHouse-User')}:{self.headers.get('X-ClickHouse-Key')}".encode()
        scheme, _, encoded = self.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            given = base64.b64decode(encoded)
        if given != f"{USER}:{self.password}".encode():
            raise RuntimeError(
                f"Code: {AUTHENTICATION_FAILED}. DB::Exception: Authentication failed: password is incorrect, "
                "or there is no user with such name. (AUTHENTICATION_FAILED)"
            )

    def run(self, parameters: dict[str, str], body: Iterator[bytes]) -> bytes:
        statement = parameters.get("query", "")
        settings = {name: value for name, value in parameters.items() if name not in OWN_PARAMETERS}
        if self.command == "GET":
            settings["readonly"] = "2"
        with self.engine.connection(settings) as connection:
            if insert := INSERT_WITH_DATA.fullmatch(statement):
                with connection.send_insert(insert[1], insert[2]) as inserter:
                    for chunk in body:
                        inserter.append(chunk)
                    inserter.finish()
                return b""
            statement += "\n" + b"".join(body).decode()
            named = OUTPUT_FORMAT.search(statement)
            output = named[1] if named else parameters.get("default_format", "TabSeparated")
            result: bytes = connection.query(statement, output).bytes()
            return result

    def answer(self, status: HTTPStatus, body: bytes, exception_code: int = 0) -> None:
        self.send_response(status)
        if exception_code:
            self.send_header("X-ClickHouse-Exception-Code", str(exception_code))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Only errors are logged."""


def main() -> None:
    directory, port = Path(sys.argv[1]), int(sys.argv[2])
    Handler.password = (directory / "password").read_text().strip()
    Handler.engine = Engine(directory)
    # What was acknowledged is on disk, so there is nothing to wait for.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    main()
