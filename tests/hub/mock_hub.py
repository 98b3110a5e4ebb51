"""A model hub on loopback that speaks the real one's protocol, and can misbehave."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

PAGE_SIZE = 4


def is_large(name):
    return name.endswith((".safetensors", ".gguf"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def blob_hash(name, data):
    return hashlib.sha256(data).hexdigest() if is_large(name) else git_hash(data)


class Server(ThreadingHTTPServer):
    def __init__(self, hub):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub = hub
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class MockHub:
    """Holds the repository acme/tiny. Large files are redirected to a second server, as on the real hub."""

    def __init__(self):
        self.files = {}
        self.commit = "1" * 40
        self.required_token = None
        self.masks_hashes = False
        self.honours_ranges = True
        self.bytes_per_connection = None
        self.substitutes = {}
        self.api_reply = None
        self.pages_elsewhere = False
        self.storage_url = None  # in place of the second server's own
        self.storage_wants_token = False
        self.may_finish = threading.Event()
        self.may_finish.set()
        self.front = Server(self)
        self.storage = Server(self)

    def close(self):
        self.may_finish.set()
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()

    def downloads(self):
        return [
            path.split("/", 5)[5] for method, path, _ in self.front.requests if method == "GET" and "/resolve/" in path
        ]

    def entries(self):
        for folder in sorted({name.split("/")[0] for name in self.files if "/" in name}):
            yield {"type": "directory", "oid": "0" * 40, "size": 0, "path": folder}
        for name, data in self.files.items():
            entry = {"type": "file", "oid": git_hash(data), "size": len(data), "path": name}
            if is_large(name):
                oid = "*" * 64 if self.masks_hashes else blob_hash(name, data)
                entry["lfs"] = {"oid": oid, "size": len(data), "pointerSize": 134}
            yield entry


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, code, body=b"", **headers):
        self.send_response(code)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        path = unquote(url.path)
        self.server.requests.append((self.command, path, self.headers))
        if "/acme/renamed/" in path:
            self.reply(307, Location=self.path.replace("/renamed/", "/tiny/"))
        elif hub.api_reply:
            self.reply(*hub.api_reply)
        elif re.fullmatch("/api/models/acme/tiny(/revision/.*)?", path):
            info = {"id": "acme/tiny", "sha": hub.commit, "siblings": [{"rfilename": name} for name in hub.files]}
            self.reply(200, json.dumps(info).encode())
        elif path.startswith("/api/models/acme/tiny/tree/"):
            self.send_page(hub, url)
        elif path.startswith("/acme/tiny/resolve/"):
            self.resolve(hub, path.split("/", 5)[5])
        else:
            self.reply(401, b'{"error": "Invalid username or password."}')

    do_HEAD = do_GET

    def send_page(self, hub, url):
        start = int(url.query.removeprefix("cursor=")) if url.query.startswith("cursor=") else 0
        entries, end = list(hub.entries()), start + PAGE_SIZE
        host = hub.storage.url if hub.pages_elsewhere else hub.front.url
        link = {"Link": f'<{host}{url.path}?cursor={end}>; rel="next"'} if end < len(entries) else {}
        self.reply(200, json.dumps(entries[start:end]).encode(), **link)

    def resolve(self, hub, name):
        if self.server is hub.storage and hub.storage_wants_token:
            return self.reply(401, WWW_Authenticate='Bearer realm="storage"')
        if self.server is hub.storage or self.headers["Host"].startswith("localhost"):
            return self.send_file(hub, name)
        if hub.required_token and self.headers["Authorization"] != f"Bearer {hub.required_token}":
            return self.reply(401, X_Error_Code="GatedRepo")
        if name not in hub.files:
            return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=hub.commit)
        etag, size = f'"{blob_hash(name, hub.files[name])}"', len(hub.files[name])
        if is_large(name) and self.command == "GET":
            return self.reply(302, Location=(hub.storage_url or hub.storage.url) + self.path)
        if self.command == "HEAD":
            return self.reply(200, ETag=etag, X_Repo_Commit=hub.commit, Content_Length=size)
        return self.send_file(hub, name)

    def send_file(self, hub, name):
        data = hub.substitutes.get(name, hub.files[name])
        if self.headers["Range"] and hub.honours_ranges:
            start = int(re.fullmatch(r"bytes=(\d+)-", self.headers["Range"])[1])
            span = f"bytes {start}-{len(data) - 1}/{len(data)}"
            data = data[start:]
            self.reply(206, Content_Length=len(data), Content_Range=span)
        else:
            self.reply(200, Content_Length=len(data))
        data = data[: hub.bytes_per_connection]
        self.wfile.write(data[: len(data) // 2])
        if is_large(name):
            hub.may_finish.wait(60)
        self.wfile.write(data[len(data) // 2 :])
