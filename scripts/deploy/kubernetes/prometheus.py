"""A real Prometheus that scrapes the pods, with the chart's alerts made to fire sooner."""

import json
import re
import urllib.parse
import urllib.request
from contextlib import closing, suppress
from typing import Any

from ...harness.servers import wait_until
from ..session import CHART, SCRATCH, Failure, note, require, spawn
from .api import NAMESPACE
from .hosts import DOMAIN
from .release import NAME, TLS_SECRET, Release

ADDRESS = "127.0.0.1:9090"
HTTP_PORT = 9121
HOME = SCRATCH / "prometheus"
ALERTS = (CHART / "files" / "alerts.yaml").read_text()
DASHBOARD = json.loads((CHART / "files" / "dashboard.json").read_text())
VARIABLES = {"$job": NAME, "$namespace": ".*", "$__rate_interval": "20s"}
NEEDS_TLS = "slotwise_certificate_expiry_timestamp_seconds"


def get(path: str) -> Any:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{ADDRESS}/api/v1/{path}") as answer:
        return json.load(answer)["data"]


class Prometheus:
    def __init__(self, release: Release) -> None:
        self._release = release
        HOME.mkdir()
        self._update_files()
        (HOME / "alerts.yaml").write_text(re.sub(r"for: \w+", "for: 2s", ALERTS))
        job: dict[str, Any] = {
            "job_name": NAME,
            "file_sd_configs": [{"files": ["targets.json"]}],
            "authorization": {"credentials_file": "password"},
        }
        if release.has_tls:
            job["scheme"] = "https"
            job["tls_config"] = {"ca_file": "ca.crt", "server_name": f"{NAME}.{DOMAIN}"}
        config = {
            "global": {"scrape_interval": "5s", "evaluation_interval": "1s"},
            "rule_files": ["alerts.yaml"],
            "scrape_configs": [job],
        }
        (HOME / "config.yaml").write_text(json.dumps(config))
        command = f"""prometheus --config.file={HOME}/config.yaml --storage.tsdb.path={HOME}/data
            --web.listen-address={ADDRESS}"""
        self._process = spawn(release.hosts.logs / "prometheus.log", *command.split())
        self.await_scrapes()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def await_scrapes(self) -> None:
        def is_complete() -> bool:
            with suppress(OSError):
                return len(self.query("up == 1")) == len(self._release.servers())
            return False

        try:
            wait_until(is_complete, "Prometheus to scrape every pod", pause=0.5)
        except TimeoutError as error:
            targets = get("targets")["activeTargets"]
            raise Failure({it["labels"]["instance"]: it["lastError"] for it in targets}) from error

    def query(self, expression: str) -> list[Any]:
        self._update_files()
        return list(get(f"query?query={urllib.parse.quote(expression)}")["result"])

    def alerts(self, state: str = ".+") -> set[str]:
        return {it["metric"]["alertname"] for it in self.query(f'ALERTS{{alertstate=~"{state}"}}')}

    def check_queries(self) -> None:
        """Every metric that is named exists, and every query of the dashboard draws something."""
        with closing(self._release.connect()) as router:
            router.pipeline([[b"SET", b"word", b"hello"], [b"GET", b"word"], [b"INCR", b"word"]])
        names = set(re.findall(r"(?<!:)\bslotwise_\w+", ALERTS + json.dumps(DASHBOARD)))
        queries = {target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]}
        note(f"{len(names)} metrics and {len(queries)} queries")
        missing = {it for it in names | queries if self._release.has_tls or NEEDS_TLS not in it}

        def has_data(query: str) -> bool:
            return bool(self.query(re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query)))

        def is_complete() -> bool:
            missing.difference_update([query for query in missing if has_data(query)])
            return not missing

        try:
            wait_until(is_complete, "data", pause=1)
        except TimeoutError as error:
            raise Failure(f"these have no data: {missing}") from error
        wait_until(lambda: not self.alerts(), "a healthy cluster to have no alert", pause=0.5)
        require(self.query("code:slotwise_cluster_problems:max"), "the recording rule is empty")

    def _update_files(self) -> None:
        """As the Prometheus operator would."""
        targets = [
            {
                "targets": [f"{container.interface.address}:{HTTP_PORT}"],
                "labels": {"instance": pod.name, "namespace": NAMESPACE},
            }
            for pod in self._release.servers()
            if (container := pod.container)
        ]
        files = {
            "targets.json": json.dumps(targets),
            "password": self._release.secret(NAME, "password"),
        }
        if self._release.has_tls:
            files["ca.crt"] = self._release.secret(TLS_SECRET, "ca.crt")
        for name, text in files.items():
            if not (HOME / name).exists() or (HOME / name).read_text() != text:
                (HOME / "new").write_text(text)
                (HOME / "new").replace(HOME / name)
