"""A Ray cluster on the loopback interface, which talks to nothing else.

It runs in a process of its own, so that no test imports Ray. Every node has its own `CKPROF_HOME`.
"""

import json
import os
import subprocess
import sys
from unittest.mock import patch


def environment(folder):
    """For the cluster and for all who join it."""
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("RAY_")},
        "HOME": str(folder),
        "RAY_TMPDIR": str(folder),
        "RAY_AUTH_MODE": "token",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Whatever its name says, this keeps Ray from looking for an outward interface.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        "CUDA_VISIBLE_DEVICES": "",
        "HIP_VISIBLE_DEVICES": "",
    }


class RayCluster:
    def __init__(self, folder):
        self.folder, self.environment = folder, environment(folder)
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            cwd=folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = json.loads(self._process.stdout.readline())
        self.raylets = {}
        """The process id of each node, by name."""

    def add(self, name, gpus=0, cpus=1, **variables):
        home = {"CKPROF_HOME": str(self.folder / name)}
        self.raylets[name] = self._ask("add", name, gpus, cpus, home | variables)

    def kill(self, name):
        del self.raylets[name]
        self._ask("kill", name)

    def kill_all(self):
        for name in list(self.raylets):
            self.kill(name)

    def close(self):
        self._process.communicate(timeout=60)

    def _ask(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def _serve():
    from ray._private.node import Node
    from ray._private.resource_and_label_spec import ResourceAndLabelSpec
    from ray.cluster_utils import Cluster

    # Even with the dashboard and usage statistics off, the API server asks clouds' metadata
    # services where it runs. So does the detection of some accelerators.
    patch.object(Node, "start_api_server").start()
    patch.object(
        ResourceAndLabelSpec, "_get_current_node_accelerator", lambda *_: (None, 0)
    ).start()

    answers, sys.stdout = sys.stdout, sys.stderr
    quiet = {"node_ip_address": "127.0.0.1", "include_dashboard": False}
    quiet |= {"include_log_monitor": False, "no_monitor": True}
    cluster, nodes = Cluster(), {}
    prompt = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    cluster.add_node(num_cpus=0, _system_config=prompt, **quiet)
    print(json.dumps(cluster.address), file=answers, flush=True)
    for action, name, *details in map(json.loads, sys.stdin):
        pid = None
        if action == "add":
            gpus, cpus, variables = details
            with patch.dict(os.environ, variables):
                nodes[name] = cluster.add_node(num_cpus=cpus, num_gpus=gpus, **quiet)
            pid = nodes[name].all_processes["raylet"][0].process.pid
        else:
            cluster.remove_node(nodes.pop(name), allow_graceful=False)
        print(json.dumps(pid), file=answers, flush=True)
    cluster.shutdown()


if __name__ == "__main__":
    _serve()
