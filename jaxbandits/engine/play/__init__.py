"""One run: its rounds, its jumps, its random keys, and the loop around them."""
