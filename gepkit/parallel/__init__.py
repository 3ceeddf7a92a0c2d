"""The island loop, and the threads, executors and Dask workers that run its epochs."""
