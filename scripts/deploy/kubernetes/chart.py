"""Lints the chart, and has a real API server check what it renders, in a dry run."""

import json
import subprocess

from ..session import CHART, DEPLOY, SCRATCH, begin, require, run, step
from .api import NAMESPACE, Object
from .control_plane import start_api_server

LEAST: Object = {"image": {"repository": "slotwise"}}
PLACEMENT = {
    "nodeSelector": {"pool": "memory"},
    "tolerations": [{"key": "dedicated", "operator": "Exists"}],
    "podAnnotations": {"team": "shop"},
}
EVERYTHING: Object = {
    "image": {"repository": "shop/slotwise", "tag": "1", "pullSecrets": ["puller"]},
    "shards": 5,
    "replicas": 2,
    "durability": "replicated",
    "settings": {"maxmemory": 2**31, "activedefrag": False, "save": "", "timeout": None},
    "auth": {"existingSecret": "credentials"},
    "tls": {"existingSecret": "certificates", "authClients": True},
    "nodes": {"options": {"io-threads": 4}, "storage": {"className": "fast"}, **PLACEMENT},
    "coordinators": {"count": 5, **PLACEMENT},
    "router": {"service": {"type": "LoadBalancer", "annotations": {"a": "b"}}, **PLACEMENT},
    "spread": {"hosts": "DoNotSchedule", "zones": "DoNotSchedule"},
    "monitoring": {
        **dict.fromkeys(["serviceMonitor", "prometheusRule", "dashboard"], True),
        "labels": {"release": "prometheus"},
    },
    "priorityClassName": "databases",
}
# Each with a word that the refusal must have.
MISTAKES: list[tuple[Object, str]] = [
    ({"image": {"repository": ""}}, "image.repository"),
    ({"shard": 5}, "shard"),
    ({"shards": 0}, "shards"),
    ({"nodes": {"options": {"port": 7000}}}, "port"),
    ({"coordinators": {"count": 2}}, "count"),
    ({"durability": "replicated", "replicas": 0}, "needs replicas"),
    ({"settings": {"fast-failover": "yes"}}, "a value of its own"),
]


def operator_resource(kind: str) -> Object:
    """Lets the server take the Prometheus operator's kind, though with no check of its fields."""
    group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def dry_run(release: str, values: Object) -> list[Object]:
    """Hooks included. A warning fails it, such as that a pod is not of the restricted standard."""
    file = SCRATCH / "values.json"
    file.write_text(json.dumps(values))
    run("helm", "lint", "--strict", CHART, "--values", file)
    run("helm", "install", release, CHART, "--values", file, "--dry-run=server")
    manifests = run("helm", "template", release, CHART, "--values", file)
    options = "--dry-run=server --validate=strict --warnings-as-errors --output=json --filename=-"
    accepted = run("kubectl", "apply", *options.split(), text=manifests)
    return list(json.loads(accepted)["items"])


def check_rules(objects: list[Object], job: str) -> None:
    [rules] = [it["spec"] for it in objects if it["kind"] == "PrometheusRule"]
    file = SCRATCH / "rules.json"
    file.write_text(json.dumps(rules))
    run("promtool", "check", "rules", file)
    for rule in rules["groups"][0]["rules"]:
        is_scoped = f'job="{job}", namespace="{NAMESPACE}"' in rule["expr"]
        require(is_scoped, f"this rule is not about its own release: {rule}")


def main() -> None:
    logs = begin("chart")
    with step("The alerts pass their tests"):
        run("promtool", "test", "rules", DEPLOY / "alerts.test.yaml")
    with step("Mistakes in the values are refused"):
        for values, word in MISTAKES:
            words = ["helm", "template", str(CHART), "--values=-"]
            text = json.dumps(LEAST | values)
            done = subprocess.run(words, input=text, capture_output=True, text=True)
            require(done.returncode != 0 and word in done.stderr, f"{values}: {done.stderr}")
    with step("The chart passes the lint and a server-side dry run"):
        start_api_server(logs)
        for kind in ("ServiceMonitor", "PrometheusRule"):
            run("kubectl", "create", "--filename=-", text=json.dumps(operator_resource(kind)))
        run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        dry_run("slotwise", LEAST)
        check_rules(dry_run("cart", EVERYTHING), "cart-slotwise")


if __name__ == "__main__":
    main()
