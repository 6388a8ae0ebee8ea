"""Makes DIRECTORY/chromium start a Chromium: the one on the PATH, or else Debian's.

Usage: install_chromium.py DIRECTORY

Debian's package, and the libraries that this machine lacks, are unpacked under the directory.
That needs no root and changes nothing outside it.
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import debian_packages

NAMES = ["chromium", "google-chrome", "chromium-browser"]
ADVICE = "tests/run: put a Chromium on the PATH; only on Debian can it be fetched for you"


def launcher(root: Path) -> str:
    """The shell command that starts the browser."""
    for found in filter(None, map(shutil.which, NAMES)):
        return f"exec {shlex.quote(found)}"
    debian_packages.unpack(root, ["chromium", "chromium-common"])
    program = root / "usr/lib/chromium/chromium"
    if not program.exists():
        sys.exit(ADVICE)
    libraries = ":".join(sorted({str(file.parent) for file in root.rglob("lib*.so*")}))
    return f"LD_LIBRARY_PATH={shlex.quote(libraries)} exec {shlex.quote(str(program))}"


def main() -> None:
    directory = Path(sys.argv[1]).resolve()
    directory.mkdir(parents=True, exist_ok=True)
    script = directory / "chromium"
    script.write_text(f'#!/bin/sh\n{launcher(directory / "root")} "$@"\n')
    script.chmod(0o755)
    subprocess.run([script, "--version"], check=True, stdout=sys.stderr)


if __name__ == "__main__":
    main()
