"""Backends that other people wrote: finding them, and running them in a worker process."""
