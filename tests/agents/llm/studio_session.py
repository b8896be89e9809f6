"""Starts `langgraph dev`, does what Studio does through its API, and prints what it saw as JSON.

Arguments: the path of langgraph.json, and a run's input as JSON. Run it in a network namespace of its own.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx

PORT = "2024"


def wait_for(client, server):
    while server.poll() is None:
        try:
            return client.get("/ok").raise_for_status()
        except httpx.HTTPError:
            time.sleep(0.2)
    raise SystemExit("langgraph dev ended before it served")


def session(client, given):
    def call(method, path, **options):
        return client.request(method, path, **options).raise_for_status().json()

    (assistant,) = call("POST", "/assistants/search", json={"graph_id": "kernelopt"})
    about = f"/assistants/{assistant['assistant_id']}"
    thread = f"/threads/{call('POST', '/threads', json={})['thread_id']}"
    return {
        "graph": call("GET", f"{about}/graph", params={"xray": "true"}),
        "schemas": call("GET", f"{about}/schemas"),
        "output": call("POST", f"{thread}/runs/wait", json={"assistant_id": "kernelopt", "input": given}),
        "history": call("POST", f"{thread}/history", json={"limit": 100}),
        "mistyped": call(
            "POST", "/runs/wait", json={"assistant_id": "kernelopt", "input": {"model": "resnet81"}}
        ),
    }


def main(config, given):
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--no-reload"]
    quiet = {
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
        "LANGGRAPH_NO_VERSION_CHECK": "1",
        "LANGSMITH_TRACING": "false",
    }
    server = subprocess.Popen(
        [*command, "--config", config, "--host", "127.0.0.1", "--port", PORT],
        env=os.environ | quiet,
        stdout=sys.stderr,
        start_new_session=True,
    )
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{PORT}", timeout=600, trust_env=False) as client:
            wait_for(client, server)
            print(json.dumps(session(client, json.loads(given))))
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
