"""L2-penalised generalised linear models, for the influence strategy and for removal."""
