"""Fails when a wheel lacks a file of the package, or installs anything but `kernelopt` and `graph/run.py`."""

import subprocess
import sys
import zipfile
from pathlib import Path


def expected_files() -> set[str]:
    links = [link.name for link in Path("src/kernelopt").iterdir() if link.is_symlink()]
    listed = subprocess.run(["git", "ls-files", "src", *links], capture_output=True, text=True, check=True)
    files = [name for name in listed.stdout.splitlines() if not Path(name).is_symlink()]
    return {name.removeprefix("src/") if name.startswith("src/") else f"kernelopt/{name}" for name in files}


def main(wheel: str) -> None:
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    missing = sorted(expected_files() - held)
    stray = sorted(name for name in held if not name.startswith("kernelopt/") and name != "graph/run.py")
    if missing or stray:
        sys.exit(f"missing from the wheel: {missing}\nstray in the wheel: {stray}")
    print(f"the wheel holds all {len(held)} files")


if __name__ == "__main__":
    main(sys.argv[1])
