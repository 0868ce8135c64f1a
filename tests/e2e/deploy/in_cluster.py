"""A pod's client, whose account is in the folder argv[1]. It creates the ConfigMap argv[2], lists
it, and tries to list Secrets. It prints each status, and the sidecar's word on who answered."""

import socket
import sys
from typing import Any

from kubernetes import client, config  # type: ignore[import-not-found]

folder, name = sys.argv[1:]

# In place of the cluster's DNS and kube-proxy.
ADDRESSES = {"watchcache.kube-system.svc": "127.0.0.1", "127.0.0.1": "127.0.0.1"}
resolve = socket.getaddrinfo
socket.getaddrinfo = lambda host, *rest: resolve(ADDRESSES[host], *rest)

config.incluster_config.InClusterConfigLoader(f"{folder}/token", f"{folder}/ca.crt").load_and_set()
api = client.CoreV1Api()


def report(method: str, status: int, headers: Any, *names: str) -> None:
    print(method, status, *headers.get("Cache-Status", "").split("detail=")[1:], *names)


_, status, headers = api.create_namespaced_config_map_with_http_info("shop", {"metadata": {"name": name}})
report("POST", status, headers)
found, status, headers = api.list_namespaced_config_map_with_http_info("shop", field_selector=f"metadata.name={name}")
report("GET", status, headers, *(item.metadata.name for item in found.items))
try:
    api.list_namespaced_secret("shop")
except client.ApiException as refusal:
    print("GET", refusal.status)
