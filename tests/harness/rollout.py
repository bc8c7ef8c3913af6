"""A balancer before containers, and clients of it. Neither ever sends a request twice."""

import collections
import contextlib
import http.client
import itertools
import json
import os
import signal
import threading

from bench.processes import Command, ProcessTree
from harness.client import request, wait_until
from harness.programs import debian_program
from harness.server import free_ports

# max_fails=0: a failure does not make it avoid that pod either.
NGINX = """
daemon off;
pid nginx.pid;
error_log stderr warn;
events {}
http {
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp;
    fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    upstream pods { %(servers)s keepalive 16; }
    server {
        listen 127.0.0.1:%(port)d;
        location = /routes { return 200 "%(servers)s"; }
        location / {
            proxy_pass http://pods;
            proxy_next_upstream off;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
        }
    }
}
"""


def find_nginx():
    return debian_program("nginx", "usr/sbin/nginx")


class Balancer(ProcessTree):
    """nginx, which is told of pods by a reload, as by an ingress controller."""

    def __init__(self, folder, addresses):
        folder.mkdir()
        self.port, self._config = free_ports(), folder / "nginx.conf"
        servers = self._configure(addresses)
        # In a user namespace nginx must not be root, or it would try to change its groups.
        unprivileged = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
        nginx = [find_nginx(), "-e", "stderr", "-p", folder, "-c", self._config]
        super().__init__(Command([*unprivileged, *nginx]), folder)
        self._wait_for(servers)

    def _configure(self, addresses):
        self.addresses = addresses
        servers = " ".join(f"server {address}:8080 max_fails=0;" for address in addresses)
        self._config.write_text(NGINX % {"servers": servers, "port": self.port})
        return servers

    def _wait_for(self, servers):
        def has_them():
            assert not self.has_exited(), self.log_tail()
            with contextlib.suppress(ConnectionError):
                return request(self.port, "GET", "/routes").text == servers

        wait_until(has_them, "nginx")

    def route(self, addresses):
        servers = self._configure(addresses)
        os.kill(self.pid, signal.SIGHUP)
        self._wait_for(servers)


class Traffic:
    """Clients that each send numbered requests to an echoing model, one after another.

    Half go through nginx. Half do as through a Service: they choose a pod when they connect, and
    keep the connection for as long as the pod does, whether or not it is still listed.
    """

    def __init__(self, balancer, headers, clients_each=8):
        self.outcomes = collections.Counter()  # by way and outcome
        self._balancer, self._headers = balancer, {**headers, "Content-Type": "application/json"}
        self._numbers, self._turns = itertools.count(), itertools.count()
        self._lock, self._done = threading.Lock(), threading.Event()
        self._last = {}
        ways = ["nginx", "service"] * clients_each
        self._threads = [threading.Thread(target=self._send, args=[way]) for way in ways]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self._done.set()
        for thread in self._threads:
            thread.join()

    @property
    def last_outcomes(self):
        return set(self._last.values())

    def wait_for_more(self, count):
        """Until that many more requests have ended, by each way."""

        def ended(way):
            with self._lock:
                return sum(n for (its_way, _), n in self.outcomes.items() if its_way == way)

        goals = {way: ended(way) + count for way in ("nginx", "service")}
        wait_until(lambda: all(ended(way) >= goals[way] for way in goals), "requests", timeout=60)

    def _connect(self, way):
        if way == "nginx":
            return http.client.HTTPConnection("127.0.0.1", self._balancer.port, timeout=30)
        addresses = self._balancer.addresses
        address = addresses[next(self._turns) % len(addresses)]
        return http.client.HTTPConnection(address, 8080, timeout=30)

    def _ask(self, connection):
        number = next(self._numbers)
        try:
            connection.request("POST", "/predictions/m", json.dumps([number]), self._headers)
            response = connection.getresponse()
            body = response.read()
            if response.status != 200:
                return f"status {response.status}"
            answer = json.loads(body)
            is_right = (answer["echo"], answer["secret"]) == ([number], None)
            return f"release {answer['release']}" if is_right else "wrong answer"
        except Exception as error:
            connection.close()
            return type(error).__name__

    def _send(self, way):
        connection = self._connect(way)
        while not self._done.is_set():
            outcome = self._ask(connection)
            with self._lock:
                self.outcomes[way, outcome] += 1
                self._last[threading.get_ident()] = outcome
            # A reload closes nginx's idle connections, which would be a failure of its own making.
            if way == "nginx" or not connection.sock:
                connection.close()
                connection = self._connect(way)
        connection.close()
