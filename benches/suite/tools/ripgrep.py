"""Installs conda-forge's build of ripgrep, unless it is there, and gives its path."""

import asyncio
import json

import rattler

from suite.bench import CACHE

VERSION = "15.1.0"
PREFIX = CACHE / f"ripgrep-{VERSION}"


async def install() -> None:
    machine = rattler.VirtualPackage.detect()
    wanted = [f"ripgrep =={VERSION}"]
    records = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
    await rattler.install(records, target_prefix=PREFIX, show_progress=False)


if __name__ == "__main__":
    program = PREFIX / "bin/rg"
    if not program.exists():
        asyncio.run(install())
    print(json.dumps({"path": str(program), "version": VERSION}))
