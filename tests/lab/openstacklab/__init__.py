"""Real, throw-away OpenStack services on loopback. See README.md."""
