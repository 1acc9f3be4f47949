"""The ``skunlearn`` command, which cleans a Parquet corpus of any size."""
