"""Workloads as applications send them, on a primary with a replica."""
