"""Reaching the API server as kubectl would: credentials, TLS, proxies and timeouts."""
