"""Usage: bare_fetch.py KUBECONFIG PAGE_ITEMS PATH... Fetches each list, and parses none of it."""

import http.client
import json
import re
import ssl
import sys
from pathlib import Path
from urllib.parse import urlsplit

_CONTINUE = re.compile(rb'"continue":"([^"]+)"')


def fetch(kubeconfig: str, page_items: str, *paths: str) -> int:
    """The number of bytes received."""
    config = json.loads(Path(kubeconfig).read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    trust = ssl.create_default_context(cafile=cluster["certificate-authority"])
    connection = http.client.HTTPSConnection(urlsplit(cluster["server"]).netloc, context=trust)
    headers = {"Authorization": f"Bearer {user['token']}"}
    total = 0
    for path in paths:
        token = ""
        while True:
            connection.request("GET", f"{path}?limit={page_items}&continue={token}", None, headers)
            response = connection.getresponse()
            body = response.read()
            if response.status != 200:
                sys.exit(f"{path}: {response.status} {body[:200]!r}")
            total += len(body)
            # A list's metadata comes before its items.
            if not (found := _CONTINUE.search(body, 0, body.index(b'"items"'))):
                break
            token = found[1].decode()
    return total


if __name__ == "__main__":
    print(fetch(*sys.argv[1:]))
