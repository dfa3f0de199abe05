"""A throwaway RabbitMQ on loopback, with a node name, a port mapper and a directory of its own."""

import shutil

from .ports import LOOPBACK, free_port, is_listening
from .sandbox import Sandbox
from .waiting import wait_until

# Debian's commands on PATH are wrappers, which change to the system service's account and directories.
DEBIAN = "/usr/lib/rabbitmq/bin"
_BACKGROUND = ("sh", "-c", 'name=$1; shift; "$@" >>"$name.log" 2>&1 & echo $! >"$name.pid"', "start")
_KILL = (
    "sh",
    "-c",
    'for name; do test ! -e $name.pid || { kill -KILL "$(cat $name.pid)"; rm $name.pid; }; done',
    "kill",
)


def _find(program):
    if found := shutil.which(program, path=DEBIAN) or shutil.which(program):
        return found
    raise RuntimeError(f"RabbitMQ was not found. Install it, or put `{program}` on PATH.")


class RabbitMQ:
    def __init__(self):
        self._server, self._ctl, self._epmd = map(_find, ("rabbitmq-server", "rabbitmqctl", "epmd"))
        self.port, self._epmd_port = free_port(), free_port()
        self.url = f"amqp://guest:guest@{LOOPBACK}:{self.port}//"
        self._sandbox = Sandbox("rabbitmq")
        self._sandbox.on_close(*_KILL, "node", "epmd")
        home = self._sandbox.path
        self.log = home / "node.log"
        (home / "rabbitmq.conf").write_text(f"listeners.tcp.1 = {LOOPBACK}:{self.port}\n")
        variables = {
            "HOME": home,
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": self._epmd_port,
            # For every Erlang node, and rabbitmqctl is one too.
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": f"sched{self.port}@localhost",
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_CONF_ENV_FILE": home / "rabbitmq-env.conf",
            "RABBITMQ_CONFIG_FILE": home / "rabbitmq.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": home / "advanced.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE": home / "enabled_plugins",
            "RABBITMQ_MNESIA_BASE": home / "data",
            "RABBITMQ_LOG_BASE": home,
            "RABBITMQ_LOGS": "-",
            # With this the script becomes the server, so that the pid which is noted is the server's.
            "RABBITMQ_ALLOW_INPUT": "true",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-noinput +sbwt none +sbwtdcpu none +sbwtdio none",
        }
        self._env = ["env", *(f"{name}={value}" for name, value in variables.items())]

    def __enter__(self):
        self._sandbox.run(*_BACKGROUND, "epmd", *self._env, self._epmd)
        wait_until(lambda: is_listening(self._epmd_port))
        return self.start()

    def __exit__(self, *exc_info):
        self._sandbox.close()

    @property
    def pids(self):
        return {file.stem: int(file.read_text()) for file in self._sandbox.path.glob("*.pid")}

    def start(self):
        self._sandbox.run(*_BACKGROUND, "node", *self._env, self._server)
        wait_until(lambda: is_listening(self.port), 120, message=self.log.read_text, interval=0.2)
        return self

    def kill(self):
        """End it at once. It comes back with what it had written to disk, and with no alarm."""
        self._sandbox.run(*_KILL, "node")
        wait_until(lambda: not is_listening(self.port))

    def raise_memory_alarm(self):
        """From now on it stops reading from each connection that publishes."""
        alarm = "memory resource limit alarm set"
        before = self.log.read_text().count(alarm)
        self._sandbox.run(*self._env, self._ctl, "set_vm_memory_high_watermark", "absolute", "1")
        wait_until(lambda: self.log.read_text().count(alarm) > before, message=self.log.read_text)
