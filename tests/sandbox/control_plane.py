"""etcd, kube-apiserver, kube-scheduler and kube-controller-manager, as processes on loopback."""

import json
import os
import signal
import threading
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tests.sandbox import audit
from tests.sandbox.client import ApiError, Client, Unreachable
from tests.sandbox.credentials import Credentials
from tests.sandbox.late_watches import LateWatches
from tests.sandbox.network import Network
from tests.sandbox.processes import Process, scratch_folder, tail
from tests.sandbox.tools import FRUGAL_GO, tool
from tests.sandbox.waiting import wait_for

# Each sandbox has an address of its own. The ports only avoid a real cluster that listens on all addresses.
API_PORT, ETCD_PORT, ETCD_PEER_PORT = 26443, 22379, 22380

WATCH_LAG = float(os.environ.get("WATCH_LAG", "0"))

# These would act on the missing heartbeats, volumes and network of nodes that are only API objects.
_IDLE_CONTROLLERS = [
    "attachdetach",
    "endpoint",
    "endpointslicemirroring",
    "namespace",  # `sweep` does its work. It is so slow that it would empty the next namespace of that name.
    "nodelifecycle",
    "podgc",
    "root-ca-cert-publisher",
    "taint-eviction-controller",
    "ttl",
]


class ControlPlane:
    """A context manager. With `controllers=False` only etcd and the API server run.

    `gates` are feature gates to turn on, together with the alpha APIs.
    With `large=True` the programs run without `FRUGAL_GO`, which would need too much memory.
    """

    def __init__(self, version: str | None = None, *, controllers=True, large=False, gates=(), plugins=()):
        self.version, self._controllers = version, controllers
        self._gates = {"feature-gates": ",".join(f"{gate}=true" for gate in gates)} if gates else {}
        self._large, self._plugins = large, plugins
        self.processes: dict[str, Process] = {}
        self._pause = threading.Lock()

    def __enter__(self):
        with ExitStack() as stack:
            self.network = stack.enter_context(Network())
            self.folder = stack.enter_context(scratch_folder())
            self._etcd = (self.network.control_plane, ETCD_PORT)
            if WATCH_LAG:
                self._etcd = stack.enter_context(closing(LateWatches(self._etcd, WATCH_LAG))).address
            stack.callback(self._kill_all)
            self._start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def client(self, token: str) -> Client:
        return Client(self.server, token=token, certificate=self.credentials.certificate)

    def token(self, namespace: str, account: str) -> str:
        path = self.api.path("ServiceAccount", account, namespace, "token")
        return self.api.call("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]

    def kubeconfig_for(self, namespace: str, account: str) -> Path:
        path, token = self.folder / f"{namespace}.{account}.kubeconfig", self.token(namespace, account)
        return self.credentials.write_kubeconfig(path, server=self.server, token=token, namespace=namespace)

    def restart_api_server(self) -> None:
        with self.api_server_down():
            pass

    @contextmanager
    def api_server_down(self):
        self.processes.pop("kube-apiserver").kill()
        audit.drop_unfinished_line(self.folder / "audit.log")
        try:
            yield
        finally:
            self._start_api_server()

    @contextmanager
    def frozen(self, component: str):
        """Suspend "kube-apiserver", "kube-controller-manager" or "default-scheduler" during the block."""
        self.processes[component].signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.processes[component].signal(signal.SIGCONT)

    @contextmanager
    def scheduler_paused(self):
        with self._pause, self.frozen("default-scheduler"):
            yield

    @contextmanager
    def extra_scheduler(self, name: str, *, extender: str):
        """Run a scheduler for `schedulerName: NAME`, which posts the nodes that pass to EXTENDER/filter."""
        extenders = [{"urlPrefix": extender, "filterVerb": "filter", "nodeCacheCapable": True}]
        self._start_scheduler(name, percentageOfNodesToScore=100, extenders=extenders)
        try:
            yield self.processes[name]
        finally:
            self.processes.pop(name).kill()

    @contextmanager
    def extra_controllers(self, *names: str, **flags):
        """Run some of the controllers that are otherwise off. A keyword is a flag, with _ for -."""
        name = "+".join(names)
        self._run_controllers(name, names, {flag.replace("_", "-"): value for flag, value in flags.items()})
        try:
            yield
        finally:
            self.processes.pop(name).kill()

    def check_alive(self) -> None:
        for name, process in list(self.processes.items()):
            if process.exit_code is not None:
                raise RuntimeError(f"{name} exited with {process.exit_code}:\n{tail(process.output())}")

    def _start(self) -> None:
        address = self.network.control_plane
        self.server = f"https://{address}:{API_PORT}"
        self.credentials = Credentials(self.folder, address)
        token = self.credentials.admin_token
        self.kubeconfig = self.credentials.write_kubeconfig(
            self.folder / "admin", server=self.server, token=token
        )
        self.api = self.client(token)
        self._start_etcd()
        self._start_api_server()
        if self._controllers:
            self._start_scheduler("default-scheduler")
            self._start_controller_manager()

    def _start_etcd(self) -> None:
        clients, peers = (
            f"http://{self.network.control_plane}:{port}" for port in (ETCD_PORT, ETCD_PEER_PORT)
        )
        flags = {
            "data-dir": self.folder / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "unsafe-no-fsync": "true",
            "quota-backend-bytes": 8 << 30,
            "grpc-keepalive-min-time": "1ns",  # Or etcd takes the pings that late events cause for abuse.
        }
        self._run("etcd", tool("etcd"), flags)

    def _start_api_server(self) -> None:
        flags = {
            "etcd-servers": "http://{}:{}".format(*self._etcd),
            "bind-address": self.network.control_plane,
            "advertise-address": self.network.control_plane,
            "secure-port": API_PORT,
            "tls-cert-file": self.credentials.certificate,
            "tls-private-key-file": self.credentials.key,
            "token-auth-file": self.credentials.tokens,
            "authorization-mode": "RBAC",
            "service-account-issuer": self.server,
            "service-account-key-file": self.credentials.key,
            "service-account-signing-key-file": self.credentials.key,
            "service-cluster-ip-range": self.network.services,
            "endpoint-reconciler-type": "none",
            "disable-admission-plugins": "TaintNodesByCondition",
            "enable-priority-and-fairness": "false",  # It costs CPU, and the proxy can answer 429 instead.
            "allow-privileged": "true",
            "audit-policy-file": self._write("audit-policy.json", audit.POLICY),
            "audit-log-path": self.folder / "audit.log",
            "audit-log-maxsize": 100_000,
        }
        if self._plugins:
            flags["enable-admission-plugins"] = ",".join(self._plugins)
        if self._gates:
            flags |= self._gates | {"runtime-config": "api/alpha=true"}
        self._run("kube-apiserver", tool("kube-apiserver", self.version), flags)
        wait_for(self._ready, "the API server to start", timeout=600 if self._large else 180)

    def _start_scheduler(self, name: str, **settings) -> None:
        configuration = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "podMaxBackoffSeconds": 1,
            "profiles": [{"schedulerName": name}],
        }
        flags = {"config": self._write(f"{name}.json", configuration | settings), "secure-port": 0}
        self._run(name, tool("kube-scheduler", self.version), flags | self._gates)

    def _start_controller_manager(self) -> None:
        self._run_controllers("kube-controller-manager", ["*", *(f"-{it}" for it in _IDLE_CONTROLLERS)], {})
        wait_for(self._controllers_work, "the controllers to start", timeout=180)

    def _run_controllers(self, name: str, controllers, more: dict) -> None:
        flags = {
            "kubeconfig": self.kubeconfig,
            "controllers": ",".join(controllers),
            "leader-elect": "false",
            "secure-port": 0,
            "kube-api-qps": 1000,
            "kube-api-burst": 1000,
            "flex-volume-plugin-dir": self.folder / "flex",
        }
        self._run(name, tool("kube-controller-manager", self.version), flags | more)

    def _ready(self) -> bool:
        self.check_alive()
        try:
            return bool(self.api.request("GET", "/readyz") and self.api.get("Namespace", "default"))
        except (ApiError, Unreachable):
            return False

    def _controllers_work(self) -> bool:
        self.check_alive()
        return all(self.api.get("ServiceAccount", "default", it) for it in ("default", "kube-system"))

    def _write(self, name: str, content: dict) -> Path:
        (self.folder / name).write_text(json.dumps(content))
        return self.folder / name

    def _run(self, name: str, program: Path, flags: dict) -> None:
        command = [program, *(f"--{flag}={value}" for flag, value in flags.items())]
        log = self.folder / f"{name}.log"
        environment = {} if self._large else FRUGAL_GO
        self.processes[name] = Process(command, log=log, env=environment, cwd=self.folder)

    def _kill_all(self) -> None:
        while self.processes:
            self.processes.popitem()[1].kill()
