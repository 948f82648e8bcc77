"""Tables in partitions: folders of files, and Dask."""
