"""What a session can be asked to do: run, generate, filter, rank, tune and run a benchmark."""
