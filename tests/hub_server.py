"""A small stand-in for the Hub on loopback, which counts what it serves and can misbehave."""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "c0ffee" + "0" * 34
_PAGE = 40
_IN_LFS = (".safetensors", ".gguf", ".bin")


class HubServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        #: The files of each revision of acme/model.
        self.revisions = {"main": {}}
        #: By a file's name, what the listing says of it in place of the truth.
        self.listed = {}
        self.requests = []
        self.tokens = set()
        self.bytes_sent = 0
        #: Is called with the handler first. It returns True if it has answered.
        self.trouble = lambda handler: False
        self.honours_ranges = True
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def hold(self, files, revision="main"):
        self.revisions[revision] = {
            name: content if isinstance(content, bytes) else _text(content).encode()
            for name, content in files.items()
        }

    def commit_of(self, revision):
        return COMMIT[:-1] + str(list(self.revisions).index(revision))

    def files_at(self, commit):
        return next(
            files for name, files in self.revisions.items() if self.commit_of(name) == commit
        )


def _text(content):
    return content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"


def _entry(name, content):
    entry = {"type": "file", "path": name, "size": len(content), "oid": git_hash(content)}
    if name.endswith(_IN_LFS):
        lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
        entry |= {"oid": git_hash(b"a pointer"), "lfs": lfs}
    return entry


def git_hash(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def answer(self, status, body=b"", headers=None, cut_after=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.close_connection = cut_after is not None
        sent = body[:cut_after]
        for start in range(0, len(sent), 1 << 16):
            self.wfile.write(sent[start : start + (1 << 16)])
            self.server.bytes_sent += len(sent[start : start + (1 << 16)])
        return True

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append(url.path)
        server.tokens.add(self.headers["Authorization"])
        if server.trouble(self):
            return
        if match := re.fullmatch("/api/models/acme/model/revision/([^/]+)", url.path):
            self._pin(unquote(match[1]))
        elif match := re.fullmatch(r"/api/models/acme/model/tree/(\w+)", url.path):
            self._list(match[1], int(parse_qs(url.query).get("cursor", [0])[0]))
        elif url.path.startswith("/acme/model/resolve/"):
            self.send_file()
        else:
            self.answer(401, headers={"X-Error-Code": "RepoNotFound"})

    def do_HEAD(self):
        """The Hub's own client asks so before it downloads a file."""
        revision, _, name = self.path.removeprefix("/acme/model/resolve/").partition("/")
        server = self.server
        commit = server.commit_of(revision) if revision in server.revisions else revision
        entry = _entry(unquote(name), server.files_at(commit)[unquote(name)])
        etag = entry.get("lfs", entry)["oid"]
        headers = {"X-Repo-Commit": commit, "ETag": f'"{etag}"', "Content-Length": entry["size"]}
        self.answer(200, headers=headers)

    def _pin(self, revision):
        if revision in self.server.revisions:
            info = {"id": "acme/model", "sha": self.server.commit_of(revision)}
            self.answer(200, json.dumps(info).encode())
        else:
            self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})

    def _list(self, commit, cursor):
        files = self.server.files_at(commit)
        entries = [_entry(name, files[name]) | self.server.listed.get(name, {}) for name in files]
        headers = {}
        if cursor + _PAGE < len(entries):
            page = f"{self.server.url}{urlsplit(self.path).path}?cursor={cursor + _PAGE}"
            headers["Link"] = f'<{page}>; rel="next"'
        self.answer(200, json.dumps(entries[cursor : cursor + _PAGE]).encode(), headers)

    def send_file(self, cut_after=None):
        commit, _, name = self.path.removeprefix("/acme/model/resolve/").partition("/")
        content = self.server.files_at(commit)[unquote(name)]
        if not self.server.honours_ranges or "Range" not in self.headers:
            return self.answer(200, content)
        start, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        stated = {"Content-Range": f"bytes {start}-{last}/{len(content)}"}
        return self.answer(206, content[start : last + 1], stated, cut_after)
