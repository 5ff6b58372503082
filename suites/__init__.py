"""The benchmarks, and the sandbox that runs functional tests."""
