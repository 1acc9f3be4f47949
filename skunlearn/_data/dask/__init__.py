"""Reading Dask collections. No other folder knows Dask."""
