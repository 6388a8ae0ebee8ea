"""Calls one Function Compute handler, once. All that it prints or returns goes to the job's log.

Any return is success. An exception ends the process with its traceback and status 1.
"""

import importlib
import json
import logging
import os
import sys
from types import SimpleNamespace


def context(handler: str, event: bytes) -> SimpleNamespace:
    task = json.loads(event)
    key_id = os.environ["ALIBABA_CLOUD_ACCESS_KEY_ID"]
    secret = os.environ["ALIBABA_CLOUD_ACCESS_KEY_SECRET"]
    token = os.environ["ALIBABA_CLOUD_SECURITY_TOKEN"]
    timeout = int(os.environ["LOGFERRY_TIMEOUT_SECONDS"])
    return SimpleNamespace(
        request_id=task["taskId"],
        # Older handlers use the camel-case names.
        requestId=task["taskId"],
        credentials=SimpleNamespace(
            access_key_id=key_id,
            access_key_secret=secret,
            security_token=token,
            accessKeyId=key_id,
            accessKeySecret=secret,
            securityToken=token,
        ),
        function=SimpleNamespace(name=task["jobName"], handler=handler, memory=0, timeout=timeout),
        service=SimpleNamespace(
            name="logferry", log_project="", log_store="", qualifier="LATEST", version_id=""
        ),
        region="local",
        account_id="0",
        getLogger=logging.getLogger,
    )


def bypass_proxies() -> None:
    """The endpoint is on this machine, and its key must not travel."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if listed != "*":
        os.environ["no_proxy"] = ",".join(filter(None, [listed, "127.0.0.1"]))


def main() -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    logging.basicConfig(level=logging.INFO, format="[%(levelname)s] %(message)s")
    handler, event = sys.argv.pop(), os.environ["LOGFERRY_EVENT"].encode()
    bypass_proxies()
    sys.path.insert(0, os.getcwd())
    module, _, name = handler.rpartition(".")
    result = getattr(importlib.import_module(module), name)(event, context(handler, event))
    if isinstance(result, bytes):
        result = result.decode(errors="replace")
    if result is not None:
        print("returned", result)


main()
