"""HTTP itself: connections, proxies, certificates, and the values of headers."""
