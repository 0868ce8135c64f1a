"""Lists the pods of the server at argv[1], then prints their changes up to the first deletion."""

import sys

from kubernetes import client, dynamic, watch  # type: ignore[import-not-found]

api = client.ApiClient(client.Configuration(host=sys.argv[1]))
version = client.VersionApi(api).get_code()
print(f"version {version.major}.{version.minor}")
print("found", dynamic.DynamicClient(api).resources.get(api_version="v1", kind="Pod").name)

list_pods = client.CoreV1Api(api).list_pod_for_all_namespaces
pods = list_pods()
print("listed", *(pod.metadata.name for pod in pods.items))
for event in watch.Watch().stream(list_pods, resource_version=pods.metadata.resource_version):
    print(event["type"], event["object"].metadata.name)
    if event["type"] == "DELETED":
        break
