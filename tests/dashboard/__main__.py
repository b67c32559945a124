"""Runs the scenes, each with a cluster of its own. See `run`."""

import shutil
import sys
import time
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from . import experiments, reports, scenes
from .stage import PATIENCE_SECONDS, Stage

SCENES = {
    "one-shard": scenes.one_shard,
    "three-shards": scenes.three_shards,
    "copies": scenes.copies,
    "fifty-shards": scenes.fifty_shards,
    "keys": experiments.keys,
    "report": reports.report,
}
# It can resolve no name, so it reaches nothing but the cluster.
FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]

binary, *names = sys.argv[1:]
chromium = shutil.which("chromium") or sys.exit("these tests need chromium on PATH")
expect.set_options(timeout=PATIENCE_SECONDS * 1000)
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
    for name in names or SCENES:
        start = time.monotonic()
        with Stage(Path(binary).resolve(), browser, name) as stage:
            SCENES[name](stage)
        print(f"{name}: passed in {time.monotonic() - start:.0f} s", flush=True)
