"""Real etcd, kube-apiserver, controllers and scheduler, on the sandbox's loopback."""

import json
import os
import secrets
import subprocess
from pathlib import Path

from ...harness.servers import wait_until
from ..session import SCRATCH, run, spawn
from .api import NAMESPACE, Api

URL = "https://127.0.0.1:6443"
HOME = SCRATCH / "control-plane"
CONFIG = HOME / "kubeconfig"
CONTROLLERS = """statefulset deployment replicaset job endpointslice disruption garbagecollector
    podgc persistentvolume-binder pvc-protection"""


def start_api_server(logs: Path) -> Api:
    """From then on, kubectl and helm use it."""
    HOME.mkdir()
    token, authority = secrets.token_hex(16), HOME / "apiserver.crt"
    (HOME / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", HOME / "accounts.key", "2048")
    context = {"cluster": "test", "user": "admin", "namespace": NAMESPACE}
    cluster = {"server": URL, "certificate-authority": str(authority)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": context}],
        "current-context": "test",
    }
    CONFIG.write_text(json.dumps(config))
    CONFIG.chmod(0o600)
    os.environ.update(KUBECONFIG=str(CONFIG), KUBECACHEDIR=str(HOME / "cache"))

    spawn(logs / "etcd.log", "etcd", f"--data-dir={HOME}/etcd")
    # The feature gate gives pods their host's zone, as Kubernetes does by default since 1.35.
    server = f"""kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir={HOME}
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
        --token-auth-file={HOME}/tokens --service-cluster-ip-range=198.19.0.0/24
        --service-account-issuer={URL} --service-account-key-file={HOME}/accounts.key
        --service-account-signing-key-file={HOME}/accounts.key
        --disable-admission-plugins=ServiceAccount,TaintNodesByCondition
        --feature-gates=PodTopologyLabelsAdmission=true"""
    spawn(logs / "kube-apiserver.log", *server.split())

    def is_ready() -> bool:
        probe = ["kubectl", "get", "--raw=/readyz"]
        return subprocess.run(probe, capture_output=True).returncode == 0

    wait_until(is_ready, "the API server", pause=0.5, patience=120)
    run("kubectl", "create", "namespace", NAMESPACE)
    levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
    run("kubectl", "label", "namespace", NAMESPACE, *levels)
    return Api(URL, token, authority)


def start(logs: Path) -> Api:
    api = start_api_server(logs)
    options = [f"--kubeconfig={CONFIG}", "--leader-elect=false", "--secure-port=0"]
    only = f"--controllers={','.join(CONTROLLERS.split())}"
    spawn(logs / "kube-controller-manager.log", "kube-controller-manager", only, *options)
    # It can miss that a claim was bound, and would look at the pod again only after five minutes.
    patience = "--pod-max-in-unschedulable-pods-duration=1s"
    spawn(logs / "kube-scheduler.log", "kube-scheduler", patience, *options)
    return api
