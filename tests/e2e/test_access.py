"""Keys, and what stands in for them on loopback."""

import re
import stat
from pathlib import Path

from harness import wait_until
from harness.tokens import bearer, keys_in, read_keys


def key_headers(server):
    return {name: bearer(key) for name, key in read_keys(server).items()}


def test_torchserve_start_needs_keys_by_default(start, puppet):
    server = start("--models", "puppet", flags=[])
    assert stat.S_IMODE((server.folder / "key_file.json").stat().st_mode) == 0o600
    keys = key_headers(server)
    for headers in ({}, keys["management"], bearer("")):
        reply = server.predict("puppet", json={}, headers=headers)
        assert (reply.status, reply.json()["type"]) == (400, "InvalidKeyException")
    assert server.predict("puppet", json={}, headers=keys["inference"]).status == 200
    assert server.manage("GET", "/models", headers=keys["inference"]).status == 400
    assert server.manage("GET", "/models", headers=keys["management"]).status == 200
    assert server.infer("GET", "/ping").status == 200
    server.stop()
    assert not (server.folder / "key_file.json").exists()


def test_keys_expire_and_the_api_key_renews_them(start):
    server = start(flags=[], config="token_expiration_min=0.03")
    old = key_headers(server)
    wait_until(lambda: server.manage("GET", "/models", headers=old["management"]).status == 400)
    assert server.manage("GET", "/token?type=management", headers=old["inference"]).status == 400
    assert server.manage("GET", "/token?type=management", headers=old["API"]).status == 200
    assert server.manage("GET", "/models", headers=key_headers(server)["management"]).status == 200


def test_probes_give_reasons_only_to_those_with_a_key(start, puppet):
    puppet.set("hold-load")
    server = start("--models", "puppet", flags=[])
    assert server.infer("GET", "/v2/health/ready").json() == {"ready": False}
    with_key = server.infer("GET", "/v2/health/ready", headers=key_headers(server)["inference"])
    assert with_key.json()["reasons"] == ['Model "puppet" is loading']


def test_serve_on_loopback_refuses_other_sites_pages(serve, puppet):
    server = serve(puppet.path)
    for headers in (
        {"Host": "site.example"},
        {"Origin": "http://site.example"},
        {"Origin": "null"},
    ):
        assert server.predict("puppet", json={}, headers=headers).status == 403
        assert server.manage("GET", "/models", headers=headers).status == 403
    assert (
        server.predict("puppet", json={}, headers={"Origin": "http://localhost:3000"}).status == 200
    )


def test_serve_beyond_loopback_needs_the_key_that_it_makes(serve, puppet):
    server = serve(puppet.path, "--host", "0.0.0.0")
    server.wait_log("Model server started.")
    path = Path(re.search(r"The keys are in (\S+)", server.log)[1])
    key = keys_in(path)["inference"]
    refused = server.predict("puppet", json={})
    assert (refused.status, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert server.predict("puppet", json={}, headers=bearer(key)).status == 200
    assert not (server.folder / "key_file.json").exists()


def test_supplied_key_is_required_and_kept_from_workers_and_logs(serve, puppet):
    server = serve(puppet.path, env={"TORCHD_INFERENCE_KEY": "our-own-key"})
    order = {"env": ["TORCHD_INFERENCE_KEY"]}
    assert server.predict("puppet", json=order).status == 401
    assert server.predict("puppet", json=order, headers=bearer("our-own-key")).json()["env"] == [
        None
    ]
    assert "our-own-key" not in server.log
