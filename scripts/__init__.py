"""Benchmarks and checks. Run each from the top of the checkout, with `python3 -m`."""
