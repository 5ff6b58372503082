"""The judge inside a training loop: the reward function and the trainers' adapters."""
