"""The released commit, which programs and data must stay compatible with."""

import subprocess
from pathlib import Path

COMMIT = "9d56fbb"
ROOT = Path(__file__).resolve().parents[2]


def source() -> Path:
    """Unpacks it from git, under target/."""
    directory = ROOT / "target" / COMMIT
    directory.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=directory, check=True)
    return directory


def build() -> Path:
    directory = source()
    command = ["cargo", "build", "--release", "--locked", "--target-dir", "target"]
    subprocess.run(command, cwd=directory, check=True)
    return directory / "target/release/slotwise"
