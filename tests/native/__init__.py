"""What the tests of native models share: small models, and the server's side of the wire."""
