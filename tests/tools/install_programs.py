"""Installs the programs that the tests need under a directory, with no conda program and no root.

SeaweedFS, jq and libfaketime are conda-forge's. promtool is the one on the PATH, or Debian's.

Usage: install_programs.py DIRECTORY
"""

import asyncio
import shutil
import sys
from pathlib import Path

import debian_packages
import rattler

PACKAGES = ["seaweedfs ==4.18", "jq", "libfaketime"]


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


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1])))
    install_promtool(Path(sys.argv[1]))
