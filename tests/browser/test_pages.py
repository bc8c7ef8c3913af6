"""What the console shows, and what its controls do to the server."""

import re

import pytest
from harness import free_ports, together, write_model
from harness.puppet import Puppet, wait_queued

from browser.chromium import Keys

pytestmark = pytest.mark.timeout(180)

MARKUP = "<img src=x onerror=alert(1)>&amp; \"ü' #?%20"
NO_WORKERS = "default_workers_per_model=0"  # unless a registration asks for some
LOST = r"console/state.* net::ERR_(CONNECTION_|EMPTY_RESPONSE|SOCKET_)"


def chart(title):
    return f"figure[aria-label='{title}']"


def register(server, url, query=""):
    reply = server.manage("POST", f"/models?url={url}&{query}")
    assert reply.status == 200, reply.text


def test_a_model_is_scaled_made_the_default_and_unregistered(start, puppet, store, page):
    server = start(config=NO_WORKERS)
    page.open(server)
    page.see("No models are loaded")
    write_model(store / "second", puppet.source, name="puppet", version="2.0")
    register(server, "puppet", "initial_workers=1")
    register(server, "second")
    page.see("1 model · 2 versions · 1 worker ready")
    page.see(re.compile(r"puppet 1.0default\s+Ready\s+python\s+1 / 1"), "tr")

    page.click("puppet")
    page.see(re.compile(rf"Ready\s+{server.worker_pids('puppet')[0]}\s+[\d.]+ MiB"), ".workers tr")
    page.see("needs another version to be the default first")
    assert not page.control("Unregister").is_enabled()

    page.click("2.0")
    page.see("No workers")
    page.click("Scale")
    page.fill("[name=least]", "2")
    page.fill("[name=most]", "1", Keys.ENTER)
    page.expect_error(r"max_worker=1 .* 400")
    page.see("max_worker cannot be less than min_worker", "form")
    page.fill("[name=most]", "", Keys.ENTER)
    page.see("2 of 2 ready")
    assert len(server.worker_pids("puppet/2.0")) == 2

    page.click("Set default")
    page.click("Set default")
    page.see("2.0 is now the default")
    assert server.describe("puppet")["modelVersion"] == "2.0"

    page.click("1.0")
    page.see("1 of 1 ready")
    page.click("Unregister")
    page.see("Unregister puppet 1.0?", "h2")
    page.press(Keys.ENTER)  # which cancels
    page.see("puppet", "h1")
    assert server.describe("puppet/1.0")["state"] == "READY"
    page.click("Unregister")
    page.click("Unregister")
    page.see("1 model · 2 workers ready")
    assert server.manage("GET", "/models/puppet/1.0").status == 404


def test_the_charts_show_the_traffic(serve, store, page, later):
    model = Puppet(store, config="batchSize: 4\nmaxBatchDelay: 20000\nminWorkers: 1\nmaxWorkers: 1")
    server = serve(model.path)
    page.open(server)
    page.see("0 answered/s", chart("Throughput"))

    first = later(server.predict, "puppet", json={"tag": "first", "hold": "go"})
    model.wait_started("first")
    queued = later(together, lambda _: server.predict("puppet", json={}).status, range(4))
    wait_queued(server, 4)
    page.see("4 waiting", chart("Queue"))
    model.set("go")
    assert (first.result().status, queued.result()) == (200, [200] * 4)
    page.see(re.compile(r"[\d.]+ m?s mean\s+p95 [\d.]+ m?s.*Batch size\s+2.5 mean", re.S))
    server.predict("puppet", json={"raise": "no"})
    page.see(re.compile(r"failed (0\.\d*[1-9]|[1-9])"), chart("Throughput"))

    page.find(f"{chart('Queue')} .plot").send_keys(Keys.HOME)
    page.see(re.compile(r"Throughput\s+[\d:]{8}\s+0 answered/s"))
    page.click("puppet")
    page.see(re.compile(r"answered\s+5\s+invalid\s+0\s+failed\s+1"))


def test_rates_and_percentiles_follow_from_the_sums(serve, puppet, page):
    page.open(serve(puppet.path), "icon.svg")  # a page that does not poll
    page.expect_error("favicon")
    points = page.driver.execute_async_script("""
        import("./history.js").then(({record, pointsOf}) => {
          const poll = (startedUs, seconds, addedUs, n) => record({
            startedUs, uptimeUs: seconds * 1e6, bounds: [0.01, 0.02, 0.1],
            outcomeNames: ["answered", "invalid", "failed", "expired", "cancelled", "queue_full",
                           "unavailable"],
            models: [{name: "m", version: "1", addedUs, queued: 3, totalUs: 12000 * 100 * n,
                      outcomes: [100 * n, 2 * n, n, n, 50 * n, n, n], queuedUs: 1000 * 100 * n,
                      durations: [90 * n, 10 * n, 0, 0], batches: 25 * n, batched: 100 * n}],
          }, seconds * 1000);
          poll(1, 10, 1, 7);
          poll(1, 12, 1, 8);
          poll(1, 22, 2, 1);  // the model was replaced
          poll(2, 23, 3, 0);  // the server was restarted
          poll(2, 24, 3, 1);
          arguments[0](pointsOf());
        })""")
    assert [(p["answered"], p["afterGap"]) for p in points] == [
        (50, True),
        (10, False),
        (100, True),
    ]
    expected = {"failed": 2, "invalid": 1, "meanMs": 12, "p95Ms": 15, "p99Ms": 19, "waitMs": 1}
    assert {name: round(points[0][name], 6) for name in expected} == expected
    assert (points[0]["batch"], points[0]["queued"]) == (4, 3)


def test_failures_come_first_and_their_text_stays_text(start, puppet, store, page):
    write_model(store / "odd", f"raise RuntimeError({MARKUP!r})", name=f"z{MARKUP}", version=MARKUP)
    (store / "<i>.mar").write_text("no archive")
    server = start("--models", "puppet", "odd", "<i>.mar")
    page.open(server)
    page.see("Failed", ".models tbody tr:first-child")
    page.see(f"RuntimeError: {MARKUP}", ".last-error")
    page.see("Not ready", "#health")
    page.see("<i>.mar is damaged", ".failures")
    page.click("Dismiss")
    page.click("Dismiss")
    page.wait(lambda: page.texts("h1") and not page.texts(".failures"), "the failure to go")

    page.click(f"z{MARKUP}")
    page.click("Traceback")
    page.see('handler.py", line 1', "pre")
    page.see(f"Last failure: RuntimeError: {MARKUP}", ".workers")
    assert page.texts("main img, main i") == []
    page.click("Unregister")
    page.click("Unregister")
    page.see(re.compile("^Ready$"), "#health")
    assert server.infer("GET", "/v2/health/ready").status == 200


def test_what_is_switched_off_says_so(start, puppet, page):
    server = start(
        "--models", "puppet", flags=["--disable-token-auth"], config="enable_metrics_api=false"
    )
    page.open(server)
    page.see("enable_metrics_api=false")
    assert "Req/s" not in page.see("Workers", "thead")
    page.click("puppet")
    page.see("Unregistering needs a server started with --enable-model-api")
    assert not page.control("Unregister").is_enabled()
    page.wait(page.control("Scale").is_enabled, "Scale to be enabled")


def test_a_thousand_models_by_keyboard_on_a_phone(start, puppet, page):
    server = start(config=NO_WORKERS)
    for number in range(1000):
        register(server, "puppet", f"model_name=model-{number}")
    page.emulate(width=360, height=740, scheme="dark")
    page.open(server)
    page.see("50 of 1,000")
    page.click("Model")
    page.click("Next")
    page.see("model-50 ", ".models tbody tr:first-child")
    page.press("/")
    page.press("l-987")
    page.wait(lambda: page.texts(".models td.name") == ["model-987 1.0"], "one row")
    page.find(".models td a").send_keys(Keys.ENTER)
    for text, step in (("Settings", "Try it"), ("Nothing is sent yet", "Models"), ("Overview", "")):
        page.see(text)
        assert page.run("const e = document.documentElement; return e.scrollWidth <= e.clientWidth")
        if step:
            page.click(step)

    background = "return getComputedStyle(document.body).backgroundColor"
    dark = page.run(background)
    page.find(".theme").send_keys(Keys.ENTER)
    page.driver.refresh()
    page.see("1,000 models")
    assert page.run(background) != dark


def test_it_outlasts_a_restart_of_the_server(serve, puppet, store, page):
    port = free_ports()
    server = serve(puppet.path, port=port)
    page.open(server, "#/models/puppet/1.0")
    page.see("0 answered/s")
    page.expect_error(LOST)
    server.stop()
    page.see("The server does not answer")
    page.see("Offline", "#health")
    page.see("\N{EN DASH} answered/s")
    assert not page.control("Scale").is_enabled()

    server = serve(puppet.path, port=port)
    page.see(str(server.worker_pids("puppet")[0]), ".workers")
    page.see("0 answered/s")
    assert "does not answer" not in page.see("Ready")
    line = page.find(f"{chart('Throughput')} .line")
    assert line.get_attribute("d").count("M") == 2, "the outage is a gap"
