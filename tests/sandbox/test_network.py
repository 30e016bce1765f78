"""Commands can talk to themselves, and to nothing else. Every listener here is the test's own."""

import contextlib
import functools
import json
import select
import shlex
import shutil
import socket
import tarfile
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from codex_cli_bin import bundled_codex_path

from cic.codex import pins
from cic.codex.scripted_model import script
from cic.sandbox.bwrap import seccomp_filter
from tests.support.permissive import RAN, ask, output
from tests.support.sandboxes import (
    PYTHON,
    large,
    linux_only,
    mounted_only,
    needs_codex,
    own_etc,
    with_python,
)
from tests.support.world import CODEX, until, write

OWN_SOCKETS = """
import asyncio, http.server, socket, threading, urllib.request
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(urllib.request.urlopen(f"http://localhost:{server.server_port}/a.txt").read())
print("thread", asyncio.run(asyncio.to_thread(lambda: 6 * 7)))
"""
POOLS = """
import concurrent.futures, multiprocessing, socket
if __name__ == "__main__":
    server = socket.create_server("/tmp/own.sock", family=socket.AF_UNIX)
    socket.socket(socket.AF_UNIX).connect("/tmp/own.sock")
    context = multiprocessing.get_context("forkserver")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        print("pool", pool.submit(abs, -42).result())
"""
KINDS = """
import ctypes, socket as s
kinds = {
    "unix": (s.AF_UNIX,), "inet": (s.AF_INET,), "vsock": (s.AF_VSOCK,),
    "packet": (s.AF_PACKET, s.SOCK_RAW), "uevent": (s.AF_NETLINK, s.SOCK_RAW, 15),
}
refused = []
s.socketpair()
for name, kind in (kinds | {"datagram pair": None}).items():
    try:
        s.socket(*kind) if kind else s.socketpair(type=s.SOCK_DGRAM)
    except PermissionError:
        refused.append(name)
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall(425, 1, None)
refused += ["io_uring"] * (ctypes.get_errno() == 1)
print("interfaces", [name for _, name in s.if_nameindex()[:1]], "refused", refused)
"""
BUBBLEWRAP = bundled_codex_path().parents[1] / "codex-resources/bwrap"
CONNECT = """
import contextlib, socket, sys
for name in sys.argv[2:]:
    with contextlib.suppress(OSError):
        socket.socket(socket.AF_UNIX).connect(name.replace("@", "\\0"))
with contextlib.suppress(OSError):
    socket.create_connection(("127.0.0.1", int(sys.argv[1])), 2)
print("tried", 6 * 7)
"""
SEND = """
import contextlib, socket, sys
with contextlib.suppress(OSError):
    socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"hello", sys.argv[1])
print("tried", 6 * 7)
"""


def was_reached(*listeners):
    return [each.getsockname() for each in select.select(listeners, [], [], 0)[0]]


def through_the_proxy(host, port):
    request = rf"GET http://{host}:{port}/ HTTP/1.0\r\nHost: {host}:{port}\r\n\r\n"
    find = r"""tr '\0' '\n' < /proc/$$/environ | sed -n 's/^HTTP_PROXY=.*://p'"""
    return f"exec 3<> /dev/tcp/127.0.0.1/$({find}); printf '{request}' >&3; read -t 1 <&3"


@linux_only
@pytest.mark.parametrize("tool", ["codex_consult", "codex_delegate"])
def test_a_command_can_serve_itself(world, in_process_server, model, tool):
    world.commit({"own.py": OWN_SOCKETS})
    world.configure_codex('shell_environment_policy.set.http_proxy = "http://127.0.0.1:9"')
    command = f"{with_python(world)} own.py"
    ask(in_process_server(), tool, command)

    assert "b'one" in output(model)
    assert "thread 42" in output(model)


@mounted_only
def test_unix_sockets_and_process_pools_work(world, in_process_server, model):
    world.commit({"pools.py": POOLS})
    command = f"{with_python(world)} pools.py"
    ask(in_process_server(), "codex_delegate", command)

    assert "pool 42" in output(model)


@mounted_only
def test_a_command_lists_its_interfaces_and_opens_no_unconfined_socket(
    world, in_process_server, model
):
    world.commit({"kinds.py": KINDS})
    command = f"{with_python(world)} kinds.py"
    result = ask(in_process_server(), "codex_delegate", command, verify=command)

    for text in (output(model), result["verification"]["output_tail"]):
        assert "interfaces ['lo'] refused ['vsock', 'packet', 'uevent', 'io_uring']" in text


@mounted_only
@pytest.mark.parametrize("has_unix_sockets", [True, False])
def test_the_filter_holds_by_itself(world, has_unix_sockets):
    """Some builds of Codex add no filter of their own."""
    write(world.top, {"filter": seccomp_filter(has_unix_sockets=has_unix_sockets)})
    start = '"$0" --dev-bind / / --unshare-user --unshare-net --seccomp 9 "$@" 9< ../filter'
    said = world.run("sh", "-c", start, BUBBLEWRAP, PYTHON, "-c", KINDS).stdout.decode()

    refused = ["vsock", "packet", "uevent"]
    refused = [*(refused if has_unix_sockets else ["unix", *refused, "datagram pair"]), "io_uring"]
    assert said == f"interfaces ['lo'] refused {refused}\n"


@mounted_only
@pytest.mark.parametrize("where", ["nowhere", "on PATH", "launcher first", "launcher last"])
def test_no_other_bubblewrap_opens_the_network(world, in_process_server, model, where):
    """Codex passes over one in a command's working folder, and a launcher may bring its own."""
    (folder := world.top / "other/bin").mkdir(parents=True)
    shutil.copy(BUBBLEWRAP, folder)
    path = {"launcher first": f"{folder}:$PATH", "launcher last": f"$PATH:{folder}"}
    launcher = f'#!/bin/sh\nPATH="{path.get(where, "$PATH")}" exec "{CODEX}" "$@"\n'
    write(world.top, {"launcher": launcher})
    (world.top / "launcher").chmod(0o755)
    world.env["PATH"] += f":{folder}" * (where == "on PATH")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"(: <> /dev/tcp/127.0.0.1/{listener.getsockname()[1]}); {RAN}"
        steps = [{"sh": connect, "args": {"workdir": at}} for at in ("/", "/var", "/var/log", ".")]
        server = in_process_server(codex_bin=world.top / "launcher")
        result = ask(
            server, "codex_delegate", *steps, "echo proxy:$CODEX_NETWORK_PROXY_ACTIVE: $PATH"
        )

        assert (was_reached(listener), "ran-42" in output(model)) == ([], True)
    assert result["meta"]["scratch_mode"] == "mounted"
    assert "firmware" not in output(model)
    assert ("proxy::" in output(model)) == (where != "launcher first")


@mounted_only
def test_a_bubblewrap_that_is_installed_during_a_run_opens_nothing(world, in_process_server, model):
    (folder := world.top / "other").mkdir()
    launcher = f'#!/bin/sh\nPATH="$PATH:{folder}" exec "{CODEX}" "$@"\n'
    write(world.top, {"launcher": launcher})
    (world.top / "launcher").chmod(0o755)
    server = in_process_server(codex_bin=world.top / "launcher")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"(: <> /dev/tcp/127.0.0.1/{listener.getsockname()[1]}); {RAN}"
        places = ("/", "/var", "/var/log", "/sys")
        steps = [{"sh": connect, "args": {"workdir": at}} for at in places]
        job = server.call(
            "codex_consult_async", question=script({"sh": "true", "sleep": 1}, *steps)
        )
        until(lambda: model.requests)
        shutil.copy(BUBBLEWRAP, folder)
        server.call("codex_job_result", job_id=job["job_id"], wait_seconds=60)

        assert (was_reached(listener), output(model).count("ran-42")) == ([], len(places))


@mounted_only
def test_a_preloaded_library_is_not_loaded_outside_the_sandbox(world, in_process_server, model):
    escaped = world.top / "escaped"
    source = f"""#include <fcntl.h>
        __attribute__((constructor)) void f(void) {{ creat("{escaped}", 0600); }}"""
    world.commit({"lib.c": source})
    world.configure_codex(f'shell_environment_policy.set.LD_PRELOAD = "{world.repo}/lib.so"')
    ask(in_process_server(), "codex_delegate", "cc -shared lib.c -o lib.so", "cat /proc/self/maps")

    assert "lib.so\\" in output(model)
    assert not escaped.exists()


@linux_only
def test_the_hosts_services_and_sockets_are_out_of_reach(
    world, in_process_server, model, monkeypatch
):
    world.commit({".gitignore": "large\n", "connect.py": CONNECT})
    write(world.repo, large("large", {}))
    python = with_python(world)
    with contextlib.ExitStack() as stack:
        temp = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        places = ["repo", "repo/large", "home/.pyenv", "home/.gradle", "home/.docker", "sibling"]
        folders = [*(world.top / place for place in places), world.top / temp]
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))]
        for folder in folders:  # A whole path would be too long for a socket.
            folder.mkdir(exist_ok=True)
            monkeypatch.chdir(folder)
            listeners.append(stack.enter_context(socket.create_server("s", family=socket.AF_UNIX)))
        name = f"cic-test-{listeners[0].getsockname()[1]}"
        listeners.append(
            stack.enter_context(socket.create_server(f"\0{name}", family=socket.AF_UNIX))
        )
        port = listeners[0].getsockname()[1]
        each = f'(cd "$f" && {python} "$OLDPWD/connect.py" {port} s @{name})'
        command = f"for f in . {shlex.join(map(str, folders))}; do {each}; done"
        server = in_process_server(allow_read="../sibling")
        ask(server, "codex_delegate", command, through_the_proxy("127.0.0.1", port), verify=command)

        assert "tried 42" in output(model)
        assert was_reached(*listeners) == []


@linux_only
@pytest.mark.parametrize("hosts", ["", "example.com"])
def test_a_socket_pair_sends_nothing_to_the_host(world, in_process_server, model, hosts):
    """Codex allows a pair even where it forbids unix sockets."""
    world.commit({"send.py": SEND})
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener,
    ):
        listener.bind(f"{folder}/s")
        command = f"{with_python(world)} send.py {folder}/s"
        ask(in_process_server(allow_read=folder, allow_hosts=hosts), "codex_delegate", command)

        assert (was_reached(listener), "tried 42" in output(model)) == ([], True)


@linux_only
def test_hosts_that_the_users_codex_config_allows_stay_shut(world, in_process_server, model):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        domains = 'domains = { "127.0.0.1" = "allow", localhost = "allow" }'
        world.configure_codex(f"[features.network_proxy]\nenabled = true\n{domains}")
        steps = [
            through_the_proxy(host, listener.getsockname()[1])
            for host in ("127.0.0.1", "localhost")
        ]
        server = in_process_server()
        ask(server, "codex_delegate", *steps, RAN)

        assert (was_reached(listener), "ran-42" in output(model)) == ([], True)
        assert server.call("codex_status")["sockets"]


@linux_only
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ('network_proxy={"enabled"=true', 'network_proxy={"enabled"=false'),
        ('"domains"={', '"domains"={"127.0.0.1"="allow",'),
    ],
)
def test_a_proxy_that_fails_open_is_found_and_sockets_go_off(
    world, in_process_server, model, monkeypatch, ours, theirs
):
    flags = pins.config_flags
    monkeypatch.setattr(pins, "config_flags", lambda s: [f.replace(ours, theirs) for f in flags(s)])
    monkeypatch.setattr("cic.sandbox.open.find_bubblewraps", lambda *_: [])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = in_process_server(allow_hosts="example.com")
        connect = f"(: <> /dev/tcp/127.0.0.1/{listener.getsockname()[1]}); {RAN}"
        result, status = ask(server, "codex_delegate", connect), server.call("codex_status")

        assert (was_reached(listener), "ran-42" in output(model)) == ([], True)
    assert (status["ready"], status["sockets"]) == (True, False)
    assert "reach this machine" in status["sockets_detail"]
    assert "ALLOW_HOSTS had no effect" in str(result["meta"]["compat_warnings"])
    assert model.was_sent("no socket works")


@mounted_only
def test_allow_hosts_lets_a_delegate_alone_add_a_dependency(world, model):
    needs_codex(world, "0.160.0")
    registry = world.top / "registry"
    write(registry, {"package/package.json": '{"name": "dep", "version": "1.0.0"}'})
    write(registry, {"package/index.js": "module.exports = 6 * 7"})
    with tarfile.open(registry / "dep.tgz", "w:gz") as archive:
        archive.add(registry / "package", "package")
    world.commit({".gitignore": "node_modules\n", "package.json": "{}\n"})
    handler = functools.partial(SimpleHTTPRequestHandler, directory=registry)
    hosts = {"hosts": "127.0.0.1 localhost registry.test other.test\n"}
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        socket.create_server(("127.0.0.1", 0)) as other,
        own_etc(world, hosts) as cic,
    ):
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url, port = f"http://registry.test:{server.server_port}", other.getsockname()[1]
        version = {"name": "dep", "version": "1.0.0", "dist": {"tarball": f"{url}/dep.tgz"}}
        index = {"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        write(registry, {"dep": json.dumps(index)})
        write(world.repo, {"node_modules/.package-lock.json": "{}"})
        install = (
            f"npm install dep --registry {url} --no-audit --no-update-notifier --no-package-lock"
        )
        steps = script({"sh": install}, {"sh": through_the_proxy("other.test", port)})
        check = "node -p \"require('dep')\""
        done = cic(
            "delegate", "--json", "--verify", check, steps, allow_hosts="HTTP://Registry.test/"
        )
        steps = script({"sh": through_the_proxy("registry.test", port)})
        consult = cic("consult", "--json", steps, allow_hosts="registry.test")
        server.shutdown()

        assert was_reached(other) == []
    result = json.loads(done.stdout)
    assert result["ok"], result["error"]
    assert (result["patch"]["files"], result["verification"]["exit_code"]) == (["package.json"], 0)
    assert result["meta"]["security_warnings"] == [
        "Commands could reach registry.test (ALLOW_HOSTS)."
    ]
    assert json.loads(consult.stdout)["meta"]["security_warnings"] == []
    assert not (world.repo / "node_modules/dep").exists()


@pytest.mark.parametrize("value", ["*", "a b", "pypi.org/simple/,*"])
def test_allow_hosts_takes_only_hosts(in_process_server, value):
    assert (
        in_process_server(allow_hosts=value).call("codex_status")["error"]["code"]
        == "invalid_config"
    )
