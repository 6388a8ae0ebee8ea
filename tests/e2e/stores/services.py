"""MinIO, an OpenID Connect issuer for it, and a base for other services. All are on loopback."""

import atexit
import base64
import ctypes
import hashlib
import json
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import boto3
import requests
from botocore.config import Config
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from harness import PR_SET_PDEATHSIG, wait_until

KEYS = ("minio-dummy-id", "minio-dummy-secret")
KMS_KEY = "logs-key"
Answer = Callable[[BaseHTTPRequestHandler, bytes], tuple[int, bytes]]


def serve(answer: Answer) -> str:
    """Starts a server that gives each request and its body to `answer`, and returns its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            status, body = answer(self, self.rfile.read(int(self.headers["content-length"] or 0)))
            self.send_response(status)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST

        def log_message(self, *_: Any) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Issuer:
    """Signs web identity tokens. Each audience is the name of one of MinIO's built-in policies."""

    POLICIES = ("readwrite", "readonly", "writeonly")

    def __init__(self) -> None:
        self.key = rsa.generate_private_key(65537, 2048)
        self.url = serve(self.describe)

    def describe(self, _request: BaseHTTPRequestHandler, _body: bytes) -> tuple[int, bytes]:
        modulus = base64url(self.key.public_key().public_numbers().n.to_bytes(256))
        key = {"kty": "RSA", "kid": "1", "alg": "RS256", "n": modulus, "e": "AQAB"}
        return 200, json.dumps({"issuer": self.url, "jwks_uri": self.url, "keys": [key]}).encode()

    def variables(self) -> dict[str, str]:
        return {
            f"MINIO_IDENTITY_OPENID_{name}_{policy}": value
            for policy in self.POLICIES
            for name, value in [
                ("CONFIG_URL", self.url),
                ("CLIENT_ID", policy),
                ("ROLE_POLICY", policy),
            ]
        }

    def role(self, policy: str) -> str:
        return f"arn:minio:iam:::role/{base64url(hashlib.sha1(policy.encode()).digest())}"

    def write_token(self, policy: str, seconds: int = 3600) -> None:
        """Replaces POLICY.jwt. MinIO's keys expire with the token."""
        claims = {
            "iss": self.url,
            "sub": "logferry",
            "aud": policy,
            "exp": int(time.time()) + seconds,
        }
        head = {"alg": "RS256", "kid": "1", "typ": "JWT"}
        text = ".".join(base64url(json.dumps(part).encode()) for part in [head, claims])
        signature = self.key.sign(text.encode(), padding.PKCS1v15(), hashes.SHA256())
        Path("new.jwt").write_text(f"{text}.{base64url(signature)}\n")
        os.replace("new.jwt", f"{policy}.jwt")

    def credentials(self, policy: str, more: str = "") -> str:
        self.write_token(policy)
        return f'{{ role = "{self.role(policy)}", web_identity_token_file = "{policy}.jwt"{more} }}'


def make_certificates() -> None:
    """Writes ca.pem, and a certificate from it where MinIO looks for one."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for options in [
        "-subj /CN=private-ca -keyout ca.key -out ca.pem",
        "-subj /CN=minio -CA ca.pem -CAkey ca.key -keyout certs/private.key -out certs/public.crt "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ]:
        subprocess.run(f"{request} {options}".split(), check=True, capture_output=True)


class Minio:
    """A server with the bucket `lake`, which ends with this process."""

    def __init__(self, issuer: Issuer | None = None, tls: bool = False, kms: bool = False) -> None:
        Path("certs").mkdir()
        if tls:
            make_certificates()
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        self.url, self.ca = f"{'https' if tls else 'http'}://{address}", "ca.pem" if tls else True
        variables = {
            "HOME": os.getcwd(),
            "MINIO_ROOT_USER": KEYS[0],
            "MINIO_ROOT_PASSWORD": KEYS[1],
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            **(issuer.variables() if issuer else {}),
            **({"MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{'A' * 43}="} if kms else {}),
        }
        program = f"{os.environ['LOGFERRY_TEST_PROGRAMS']}/bin/minio"
        with open("server.log", "a") as log:
            process = subprocess.Popen(
                [program, "server", "data", f"--address={address}", "--certs-dir=certs"],
                env=variables,
                stdout=log,
                stderr=log,
                preexec_fn=lambda: ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        atexit.register(lambda: (process.kill(), process.wait()))
        wait_until(self.is_ready)
        self.s3 = self.client(*KEYS)
        self.s3.create_bucket(Bucket="lake")
        if issuer:
            wait_until(lambda: issuer.role("readwrite") in Path("server.log").read_text())

    def is_ready(self) -> bool:
        try:
            return requests.get(f"{self.url}/minio/health/cluster", verify=self.ca, timeout=60).ok
        except requests.ConnectionError:
            return False

    def client(self, key_id: str, secret: str, token: str | None = None) -> Any:
        return boto3.client(
            "s3",
            endpoint_url=self.url,
            region_name="us-east-1",
            aws_access_key_id=key_id,
            aws_secret_access_key=secret,
            aws_session_token=token,
            verify=self.ca,
            config=Config(s3={"addressing_style": "path"}),
        )

    def listed(self, prefix: str = "", bucket: str = "lake") -> list[str]:
        listed = self.s3.list_objects_v2(Bucket=bucket, Prefix=prefix)
        return [it["Key"] for it in listed.get("Contents", [])]

    def numbers(self, prefix: str = "", bucket: str = "lake") -> list[int]:
        """The field `n` of each record in the JSON objects under `prefix`."""
        objects = (self.s3.get_object(Bucket=bucket, Key=it) for it in self.listed(prefix, bucket))
        rows = (line for it in objects for line in it["Body"].read().splitlines())
        return sorted(int(json.loads(row)["n"]) for row in rows)
