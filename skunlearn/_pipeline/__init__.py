"""The pipeline that deletes rows before it fits, and the search for its budget."""
