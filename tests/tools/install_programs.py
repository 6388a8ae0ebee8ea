"""Installs the programs that the tests need under a directory, with no conda program and no root.

SeaweedFS, MinIO, Node, jq and libfaketime are conda-forge's. promtool is the one on the PATH, or
Debian's. rsyslog is Debian's, or else the one on the PATH. npm installs the clients of package.json
in `clients`.

Usage: install_programs.py DIRECTORY
"""

import asyncio
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import debian_packages
import rattler

PACKAGES = [
    "seaweedfs ==4.18",
    "jq",
    "libfaketime",
    "minio-server ==2025.01.20.14.49.07",
    "nodejs 24.*",
]


async def install(directory: Path) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=machine)
    await rattler.install(records, target_prefix=directory, show_progress=False)


def install_promtool(directory: Path) -> None:
    if not (found := shutil.which("promtool")):
        debian_packages.unpack(directory / "debian", ["prometheus"])
        found = shutil.which("promtool", path=directory / "debian/usr/bin")
    if not found:
        sys.exit("tests/run: put promtool on the PATH; only on Debian can it be fetched for you")
    (directory / "bin/promtool").symlink_to(Path(found).resolve())


def install_rsyslog(directory: Path) -> None:
    root, script = directory.resolve() / "debian", directory / "bin/rsyslogd"
    debian_packages.unpack(root, ["rsyslog", "rsyslog-elasticsearch"])
    if module := next(root.rglob("omelasticsearch.so"), None):
        libraries = ":".join(sorted({str(file.parent) for file in root.rglob("lib*.so*")}))
        program = [str(root / "usr/sbin/rsyslogd"), "-M", str(module.parent)]
        command = ["env", f"LD_LIBRARY_PATH={libraries}", *program]
    elif found := shutil.which("rsyslogd"):
        command = [found]
    else:
        sys.exit("tests/run: put rsyslogd on the PATH; only on Debian can it be fetched for you")
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)


def install_node_clients(directory: Path) -> None:
    clients = directory / "clients"
    clients.mkdir()
    for name in ["package.json", "package-lock.json"]:
        shutil.copy(Path(__file__).with_name(name), clients)
    path = f"{directory.resolve() / 'bin'}:{os.environ['PATH']}"
    command = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
    subprocess.run(command, cwd=clients, env=os.environ | {"PATH": path}, check=True)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1])))
    install_promtool(Path(sys.argv[1]))
    install_rsyslog(Path(sys.argv[1]))
    install_node_clients(Path(sys.argv[1]))
