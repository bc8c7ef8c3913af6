"""The console under keys, behind a proxy, on a shared port, and seen from another site."""

import contextlib
import re
import subprocess

import pytest
from harness import ROOT, free_ports, request, wait_until
from harness.programs import debian_program
from harness.tokens import read_keys

from browser.chromium import OTHER_SITE, Keys

pytestmark = pytest.mark.timeout(180)

MANAGEMENT_KEY = "a-key-för-management-alone"
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log access.log;
    client_body_temp_path tmp; proxy_temp_path tmp;
    fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    server { listen 127.0.0.1:%d; %s }
}
"""


def enter_key(page, key):
    page.fill("[name=key]", key, Keys.ENTER)


def predict(page):
    page.fill("textarea", '{"tag": "hello"}', Keys.CONTROL, Keys.ENTER)


@pytest.fixture
def proxy(tmp_path):
    """nginx, set up as the docs say. Returns its port."""
    with contextlib.ExitStack() as stack:

        def run(server):
            port = free_ports()
            [location] = re.findall(
                r"```nginx(.*?)```", (ROOT / "docs/console.md").read_text(), re.S
            )
            location = location.replace("8081", str(server.port + 1))
            (tmp_path / "nginx.conf").write_text(NGINX % (port, location))
            flags = ["-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"]
            nginx = subprocess.Popen([debian_program("nginx", "usr/sbin/nginx"), *flags])
            stack.enter_context(nginx)
            stack.callback(nginx.kill)

            def listens():
                with contextlib.suppress(ConnectionError):
                    return request(port, "GET", "/torchd/console/").status == 200

            wait_until(listens, "nginx")
            return port

        yield run


def test_each_key_is_asked_for_when_it_is_needed(start, puppet, page):
    server = start("--models", "puppet", flags=[])
    keys = read_keys(server)
    page.expect_error("console/(state|predictions).* 400")
    page.open(server, "#/playground")
    assert "puppet" not in page.see("This server needs a key")
    enter_key(page, keys["inference"])
    page.see("That is not the management key")
    enter_key(page, f" Bearer {keys['management']} ")

    predict(page)
    page.see("Predictions need the inference key", "h2")
    enter_key(page, keys["management"])
    page.see("That is not the inference key", "form")
    assert puppet.journal == []
    enter_key(page, keys["inference"])
    page.see('"tag": "hello"', "pre")

    def renew(role):
        server.manage(
            "GET", f"/token?type={role}", headers={"Authorization": f"Bearer {keys['API']}"}
        )
        return read_keys(server)[role]

    renew("inference")
    page.click("Send")
    page.see("The inference key has expired or been replaced", "form")
    page.click("Cancel")
    page.see("Predictions need the inference key", ".answer")

    management = renew("management")
    assert "puppet" not in page.see("The management key has expired or been replaced")
    enter_key(page, management)
    page.see("Playground", "h1")
    page.driver.refresh()
    page.see("Playground", "h1")
    page.click("Forget keys")
    page.see("This server needs a key")
    assert page.run("return sessionStorage.length + localStorage.length + document.cookie") == "0"
    assert not any(key in server.log for key in [management, *keys.values()])


def test_it_works_under_a_proxys_prefix(serve, puppet, proxy, page, tmp_path):
    env = {"TORCHD_MANAGEMENT_KEY": MANAGEMENT_KEY, "TORCHD_INFERENCE_KEY": "one-for-inference"}
    server = serve(puppet.path, "--workers", 1, env=env)
    page.expect_error("console/state.* (401|502)")
    page.driver.get(f"http://{OTHER_SITE}:{proxy(server)}/torchd/console#/models/puppet")
    enter_key(page, MANAGEMENT_KEY)
    page.click("Scale")
    page.fill("[name=least]", "2", Keys.ENTER)
    page.see("2 of 2 ready")

    page.click("Try it")
    page.fill("textarea", '{"chunks": ["not held back"], "hold": "go"}', Keys.CONTROL, Keys.ENTER)
    enter_key(page, "one-for-inference")
    page.see("not held back", "pre")
    puppet.set("go")
    page.see('"batch"', "pre")
    server.stop()
    page.see("Offline", "#health")
    asked = (tmp_path / "access.log").read_text()
    assert all(path.startswith("/torchd/") for path in re.findall(r'"[A-Z]+ (\S+) HTTP', asked))
    assert "-for-" not in asked and "a-key" not in asked


def test_it_works_on_a_port_shared_with_inference(serve, puppet, tmp_path, page):
    port = free_ports()
    addresses = [
        f"{role}_address=http://127.0.0.1:{port}\n" for role in ("inference", "management")
    ]
    (tmp_path / "p").write_text("".join(addresses))
    server = serve(puppet.path, "--ts-config=p", port=port)
    page.driver.get(re.search(r"^Console +(\S+)", server.log, re.M)[1])
    page.click("puppet")
    page.click("Try it")
    predict(page)
    page.see('"tag": "hello"', "pre")


def test_another_site_can_neither_read_nor_frame_it(serve, puppet, page):
    server = serve(puppet.path)
    page.expect_error("console/state.* 403|frame-ancestors|favicon|X-Frame-Options")
    page.driver.get(f"http://{OTHER_SITE}:{server.port + 1}/console")
    assert "puppet" not in page.see("This server answers only localhost")

    page.open(server, "../api-description")
    framed = page.driver.execute_async_script("""
        const frame = Object.assign(document.createElement("iframe"), {src: "/console/"});
        frame.onload = () => arguments[0](frame.contentDocument?.title ?? "refused");
        document.body.append(frame)""")
    assert framed == "refused"
