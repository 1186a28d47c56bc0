"""Build on a two-node Ray cluster on loopback, kill one node midway, and compare with the local runner.

python -m benchmarks.robustness.cluster SOURCE --pack PACK
"""

import argparse
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.robustness.builds import commands, differences, fingerprint, seconds_for

HEAD, SECOND = "127.0.0.2", "127.0.0.3"  # Ray would replace 127.0.0.1 by the network's address


def start_node(host: str, *options: str) -> psutil.Popen:
    line = [str(Path(sys.executable).with_name("ray")), "start", "--block", "--num-cpus=1", *options]
    node = psutil.Popen(
        [*line, f"--node-ip-address={host}", "--object-store-memory=100000000", "--disable-usage-stats"],
        stdout=subprocess.PIPE,
        text=True,
    )
    assert any("Ray runtime started" in text for text in node.stdout), "The node did not start."
    return node


def kill(node: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        for process in [node, *node.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def is_forging(node: psutil.Popen) -> bool:
    with suppress(psutil.Error):
        return any(".partial" in f.path for p in node.children(recursive=True) for f in p.open_files())
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--pack", type=Path, required=True)
    arguments = parser.parse_args()
    os.environ |= {"PYTHONUNBUFFERED": "1", "RAY_AUTH_TOKEN": secrets.token_hex()}
    with socket.create_server((HEAD, 0)) as probe:
        port = probe.getsockname()[1]
    address = f"{HEAD}:{port}"
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as background:
        local, remote = (Path(tempfile.mkdtemp(dir=name)) for _ in range(2))
        alone = sum(seconds_for(line, local) for line in commands(arguments.source, arguments.pack))
        expected = fingerprint(local)
        nodes = [start_node(HEAD, "--head", f"--port={port}", "--include-dashboard=false")]
        try:
            nodes.append(start_node(SECOND, f"--address={address}"))
            lines = commands(arguments.source, arguments.pack, "--ray", address)
            build = background.submit(lambda: sum(seconds_for(line, remote) for line in lines))
            owed = len(list(local.glob("dataset/samples/*/*.json")))
            while (made := len(list(remote.glob("dataset/samples/*/*.json")))) < owed / 2 or not is_forging(
                nodes[1]
            ):
                assert not build.done(), f"The build ended before the kill ({build.exception()})."
                time.sleep(0.05)
            kill(nodes[1])
            seconds = build.result()
        finally:
            for node in nodes:
                kill(node)
        if changed := differences(expected, fingerprint(remote)):
            sys.exit(f"These differ: {changed[:5]}")
    print(f"A node was killed at sample {made} of {owed}. All {len(expected)} files are the same.")
    print(f"Local: {alone:.0f} s. On the cluster: {seconds:.0f} s.")


if __name__ == "__main__":
    main()
