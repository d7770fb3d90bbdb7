"""Where the work is done: this machine's cores, or a Dask cluster. Neither changes a result."""
