"""An Iceberg REST catalog that can be told to fail. pyiceberg checks and applies its commits, one
at a time, which SeaweedFS's catalog does not."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata

TOKEN = "dummy-catalog-token"


def error(status, message):
    return status, {"error": {"message": message, "type": "Exception", "code": status}}


class Catalog:
    """It has room for one table, `web.access`."""

    def __init__(self):
        self.metadata, self.has_namespace, self.lock = None, False, threading.Lock()
        #: None, "down", or "lose reply", which takes the next commit and then goes down.
        self.fault = None
        #: Called before the job's next commit is looked at.
        self.before_commit = None
        self.conflicts = 0
        catalog = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"] or 0))
                status, answer = catalog.answer(self, json.loads(body) if body else None)
                if status:
                    content = json.dumps(answer).encode()
                    self.send_response(status)
                    self.send_header("content-length", str(len(content)))
                    self.end_headers()
                    self.wfile.write(content)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{server.server_port}"
        os.environ["CATALOG_TOKEN"] = TOKEN
        self.setting = (
            f'{{ url = "{self.url}", warehouse = "main", table = "web.access", '
            'token = "${CATALOG_TOKEN}" }'
        )

    def table(self):
        """The table as another engine has it, for which the catalog never fails."""
        return RestCatalog("rival", uri=self.url, warehouse="main", token=TOKEN).load_table(
            "web.access"
        )

    def answer(self, request, body):
        is_job = request.headers["user-agent"].startswith("logferry")
        url = urlsplit(request.path)
        if (given := request.headers["authorization"]) != f"Bearer {TOKEN}":
            return error(401, f"{given} is not valid")
        if is_job and self.fault == "down":
            return error(503, "down for maintenance")
        if is_job and body and "updates" in body and self.before_commit:
            hook, self.before_commit = self.before_commit, None
            hook()
        with self.lock:
            match [unquote(it) for it in url.path.split("/")[2:]], body:
                case ["config"], None if url.query == "warehouse=main":
                    return 200, {"defaults": {}, "overrides": {"prefix": "main"}}
                case ["main", "namespaces", "web"], None if self.has_namespace:
                    return 200, {"namespace": ["web"], "properties": {}}
                case ["main", "namespaces"], {"namespace": ["web"]}:
                    self.has_namespace = True
                    return 200, body
                case ["main", "namespaces", "web", "tables"], {"name": "access"}:
                    return self.create(body)
                case ["main", "namespaces", "web", "tables", "access"], _ if self.metadata:
                    return self.commit(body, is_job) if body else self.loaded()
            return error(404, "no such thing")

    def loaded(self):
        metadata = json.loads(self.metadata.model_dump_json())
        return 200, {
            "metadata-location": "memory.metadata.json",
            "metadata": metadata,
            "config": {},
        }

    def create(self, body):
        if self.metadata or not self.has_namespace:
            return error(409 if self.metadata else 404, "it cannot be created")
        self.metadata = new_table_metadata(
            Schema.model_validate(body["schema"]),
            UNPARTITIONED_PARTITION_SPEC,
            UNSORTED_SORT_ORDER,
            body["location"],
            body["properties"],
        )
        return self.loaded()

    def commit(self, body, is_job):
        request = CommitTableRequest.model_validate(body)
        try:
            for requirement in request.requirements:
                requirement.validate(self.metadata)
        except CommitFailedException as failure:
            self.conflicts += 1
            return error(409, str(failure))
        self.metadata = update_table_metadata(self.metadata, request.updates)
        if is_job and self.fault == "lose reply":
            self.fault = "down"
            return None, None
        return self.loaded()
