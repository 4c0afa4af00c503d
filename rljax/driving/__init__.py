"""The loop's steps, taken from Python, against simulators that live outside JAX."""
