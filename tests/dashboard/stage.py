"""A cluster and a browser tab for one scene."""

import json
import os
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

from playwright.sync_api import expect

from scripts.harness.resp import Connection
from scripts.harness.up import running_up

from . import looks

PATIENCE_SECONDS = 90
PORT = 17001
ROUTER_PORT = PORT + 99
SCREENSHOTS = Path(__file__).resolve().parents[2] / "target/dashboard"


def wait_until(what, condition, pause=0.1):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(pause)


class Stage(ExitStack):
    def __init__(self, binary, browser, name):
        super().__init__()
        self.binary, self.name, self.errors = binary, name, []
        context = browser.new_context(viewport=looks.WIDE, has_touch=True)
        self.callback(context.close)
        self.page = context.new_page()
        self.page.set_default_timeout(PATIENCE_SECONDS * 1000)
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.page.on("console", self.note_refusal)

    def note_refusal(self, message):
        if "Content Security Policy" in message.text:
            self.errors.append(message.text)

    def __exit__(self, kind, *details):
        if kind is not None:
            self.page.screenshot(path=SCREENSHOTS / f"{self.name}-failure.png", full_page=True)
        super().__exit__(kind, *details)
        assert not self.errors, self.errors

    def start(self, options):
        """Returns what stops the cluster early."""
        cluster = self.enter_context(ExitStack())
        self.home = cluster.enter_context(running_up(self.binary, PORT, options.split()))
        return cluster.close

    def open(self):
        self.page.goto(f"http://127.0.0.1:{PORT + 200}")

    def command(self, line):
        # Some of these are dead or frozen at times.
        entries = ",".join(f"127.0.0.1:{port}" for port in (PORT + 102, PORT + 101, PORT))
        return [self.binary, *line.split(), "--cluster", entries]

    def operate(self, line):
        done = subprocess.run(self.command(f"{line} --json"), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def launch(self, command):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = self.enter_context(subprocess.Popen(command, **quiet))
        self.callback(process.kill)
        return process

    def call(self, port, line, *more):
        with closing(Connection(port)) as connection:
            return connection.call(line, *more).text.decode()

    def ports(self, shard):
        """The primary's first."""
        nodes = self.operate("status")["shards"][shard - 1]["nodes"]
        return [int(node["address"].split(":")[1]) for node in nodes]

    def signal(self, process, number):
        name = process if isinstance(process, str) else f"node-{process - PORT + 1}"
        os.kill(int((self.home / name / "pid").read_text()), number)

    def shows(self, selector, text):
        expect(self.page.locator(selector).first).to_contain_text(text)

    def agrees_with_status(self, headline, *codes):
        """The page, and `status`, find problems of these kinds and no others."""

        def agree():
            shown = self.page.locator("#problems b").all_text_contents()
            found = [it["code"] for it in self.operate("status")["findings"]]
            return sorted(found) == sorted(it.replace(" ", "-") for it in shown) and (
                set(found) == set(codes)
            )

        wait_until(f"the problems {codes}", agree)
        self.shows("#verdict", headline)
        is_good = "good" in self.page.get_attribute("#verdict", "class")
        assert is_good == (not codes)

    def inspect(self, name, views=looks.EVERY_VIEW):
        looks.inspect(self.page, SCREENSHOTS / f"{self.name}-{name}", views)
