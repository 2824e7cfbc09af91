"""The paper's claims, tested through the public API: `python -m benchmarks.claims`."""
