"""What GnuTLS leaves to its caller: alerts, and records that polling does not show."""

import http.client
import socket
import ssl

import h2.connection
import h2.events
import pytest
from harness import free_ports
from harness.rpc import grpc_port


@pytest.fixture
def tls_ports(start):
    port = free_ports()
    server = start(config=f"inference_address=https://127.0.0.1:{port}\nenable_grpc_ssl=true")
    return port, grpc_port(server)


def connect(port, context=None):
    plain = socket.create_connection(("127.0.0.1", port), timeout=20)
    return (context or ssl._create_unverified_context()).wrap_socket(plain)


def test_grpc_client_is_told_why_its_handshake_failed(tls_ports):
    context = ssl._create_unverified_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("aRSA")  # the self-signed key is ECDSA
    with pytest.raises(ssl.SSLError, match="ALERT_HANDSHAKE_FAILURE"):
        connect(tls_ports[1], context)


def test_record_with_more_requests_than_one_read_takes_is_read_to_its_end(tls_ports):
    one = b"GET /ping HTTP/1.1\r\nHost: a\r\nX: " + b"a" * 1000 + b"\r\n"
    with connect(tls_ports[0]) as connection:
        connection.sendall((one + b"\r\n") * 99 + one + b"Connection: close\r\n\r\n")
        assert connection.makefile("rb").read().count(b"HTTP/1.1 200") == 100


def test_last_of_many_records_is_read_though_nothing_follows_it(tls_ports):
    client = h2.connection.H2Connection()
    client.initiate_connection()
    unknown_frame = b"\x00\x27\x10\xf0\x00\x00\x00\x00\x00" + bytes(10_000)
    sent = client.data_to_send() + unknown_frame * 30
    client.ping(bytes(8))
    with connect(tls_ports[1]) as connection:
        connection.sendall(sent + client.data_to_send())
        events = []
        while not any(isinstance(event, h2.events.PingAckReceived) for event in events):
            data = connection.recv(1 << 16)
            assert data
            events = client.receive_data(data)


def test_url_that_fills_the_connections_memory_gets_a_414(tls_ports):
    with connect(tls_ports[0]) as connection:
        connection.sendall(b"GET /ping?" + b"a&" * 1000 + b" HTTP/1.1\r\nHost: a\r\n\r\n")
        reply = http.client.HTTPResponse(connection)
        reply.begin()
        assert reply.status == 414
