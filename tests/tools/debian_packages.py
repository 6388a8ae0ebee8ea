"""Unpacks Debian's packages under a directory, with no root and no change outside it."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory


def unpack(root: Path, packages: list[str]) -> None:
    """Unpacks `packages` and what this machine lacks of their needs, or nothing without apt."""
    if not shutil.which("apt-get"):
        return
    with TemporaryDirectory() as scratch:
        for folder in ("lists", "archives"):
            Path(scratch, folder, "partial").mkdir(parents=True)
        # The system's hooks tidy the system's own cache, which is not ours to touch.
        settings = Path(scratch, "apt.conf")
        settings.write_text(
            f'Dir::State::Lists "{scratch}/lists"; Dir::Cache "{scratch}";\n'
            'Debug::NoLocking "true"; APT::Sandbox::User "root";\n'
            "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
        )
        apt = ["apt-get", "-qq", "-c", str(settings)]
        subprocess.run([*apt, "update"], check=True)
        fetch = ["install", "--download-only", "--reinstall", "--no-install-recommends"]
        subprocess.run([*apt, *fetch, *packages], check=False)
        for package in Path(scratch, "archives").glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
