"""What stands between a protocol's bodies and a handler's rows: see `service_envelope`."""
