"""A client for the little of Kubernetes' API that the stand-in kubelet needs."""

import json
import ssl
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

Object = dict[str, Any]

NAMESPACE = "shop"
CORE = f"/api/v1/namespaces/{NAMESPACE}"


class Api:
    def __init__(self, url: str, token: str, authority: Path) -> None:
        self._url, self._token = url, token
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authority))
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)

    def open(self, path: str, method: str = "GET", body: Object | None = None) -> Any:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self._url + path, data, headers, method=method)
        return self._opener.open(request)

    def change(self, method: str, path: str, body: Object) -> None:
        """Does nothing if the object has been deleted or replaced meanwhile."""
        try:
            self.open(path, method, body).close()
        except urllib.error.HTTPError as error:
            reason = error.read().decode()
            if error.code not in (404, 409) and "metadata.uid" not in reason:
                raise RuntimeError(f"{method} {path}: {reason}") from error


class Mirror:
    """The current objects of one kind, by name."""

    def __init__(self, api: Api, path: str) -> None:
        self.objects: dict[str, Object] = {}
        threading.Thread(target=self._follow, args=(api, path), daemon=True).start()

    def _follow(self, api: Api, path: str) -> None:
        while True:
            with api.open(path) as answer:
                listed = json.load(answer)
            self.objects = {it["metadata"]["name"]: it for it in listed["items"]}
            version = listed["metadata"]["resourceVersion"]
            with api.open(f"{path}?watch=true&resourceVersion={version}") as events:
                for event in map(json.loads, events):
                    if event["type"] == "ERROR":
                        break
                    # A copy, since other threads read it.
                    name, objects = event["object"]["metadata"]["name"], dict(self.objects)
                    objects[name] = event["object"]
                    if event["type"] == "DELETED":
                        del objects[name]
                    self.objects = objects
            time.sleep(0.2)


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
